"""Vectors of 16 numbers for numba, which LLVM maps onto whatever the processor has.

Pointers stand in for arrays here: indexing one has no check for negative indices. An intrinsic is
called without its first parameter, and its `build` writes the LLVM instructions.
"""

from __future__ import annotations

from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
SQUARE = 8  # the side of the square that `transpose_square` turns

# These exist only in compiled code, so Python has no types for them.
Pointer: TypeAlias = Any  # from `pointer` or `shifted`
Number: TypeAlias = Any  # a number or a vector, of whichever type the kernel is compiled for

_BYTE, _INT32, _INT64 = map(ir.IntType, (8, 32, 64))


class Vector(types.Type):
    """numba's type for `LANES` numbers. A vector of booleans is a mask."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(name=f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, LANES))


def _address(builder: Any, pointer: Any, at: Any, element: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(pointer, [at]), ir.VectorType(element, lanes).as_pointer())


def _shuffle(builder: Any, left: Any, right: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(
        left, right, ir.Constant(ir.VectorType(_INT32, len(lanes)), lanes)
    )


def _splat(builder: Any, value: Any, lanes: int = LANES) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, lanes), ir.Undefined)
    return _shuffle(builder, builder.insert_element(blank, value, _INT32(0)), blank, [0] * lanes)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """The address of an array's first element."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.make_array(array)(context, builder, args[0]).data

    return types.CPointer(array.dtype)(array), build


@intrinsic
def shifted(_: Any, start: Any, steps: Any) -> Any:
    """The address that lies `steps` elements further on."""
    return start(start, types.int64), lambda _, builder, __, args: builder.gep(args[0], args[1:])


@intrinsic
def prefetch(_: Any, start: Any, at: Any) -> Any:
    """Start to fetch `start[at]` into the cache. This never faults, whatever the address."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = builder.bitcast(builder.gep(args[0], args[1:]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _INT32(0), _INT32(3), _INT32(1)])

    return types.void(start, types.int64), build


@intrinsic
def load(_: Any, start: Any, at: Any) -> Any:
    """The vector at `start[at]`, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(start.dtype)
        return builder.load(_address(builder, args[0], args[1], element, LANES), align=1)

    return Vector(start.dtype)(start, types.int64), build


@intrinsic
def store(_: Any, start: Any, at: Any, vector: Any) -> Any:
    """Write a vector at `start[at]`, which need not be aligned."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(start.dtype)
        builder.store(args[2], _address(builder, args[0], args[1], element, LANES), align=1)

    return types.void(start, types.int64, Vector(start.dtype)), build


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A vector with `value` in every lane."""
    return Vector(value)(value), lambda _, builder, __, args: _splat(builder, args[0])


def _comparison(operator: str, holds_for_nan: bool = False) -> Any:
    """Make an intrinsic that compares two vectors lane by lane, and returns a mask."""

    @intrinsic
    def compare(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if not isinstance(left.dtype, types.Float):
                return builder.icmp_signed(operator, *args)
            test = builder.fcmp_unordered if holds_for_nan else builder.fcmp_ordered
            return test(operator, *args)

        return Vector(types.boolean)(left, left), build

    return compare


above = _comparison(">")
at_least = _comparison(">=")
equal = _comparison("==")
unequal = _comparison("!=", holds_for_nan=True)
not_below = _comparison(">=", holds_for_nan=True)


@intrinsic
def either(_: Any, mask: Any, other: Any) -> Any:
    """Lane by lane, whether one of two masks is set."""
    return mask(mask, mask), lambda _, builder, __, args: builder.or_(*args)


@intrinsic
def either_nan(_: Any, left: Any, right: Any) -> Any:
    """Lane by lane, whether one of two vectors holds NaN."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(left.dtype, types.Float):
            return builder.fcmp_unordered("uno", *args)
        return ir.Constant(ir.VectorType(ir.IntType(1), LANES), None)

    return Vector(types.boolean)(left, left), build


@intrinsic
def flipped(_: Any, value: Any, flips: Any) -> Any:
    """A number or a vector; if `flips`, changed so that its order is reversed and its ties kept."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        number = getattr(value, "dtype", value)
        word = ir.IntType(number.bitwidth)
        changed = -(2 ** (number.bitwidth - 1)) if isinstance(number, types.Float) else -1
        mask = builder.select(args[1], word(changed), word(0))
        mask = _splat(builder, mask) if isinstance(value, Vector) else mask
        return builder.bitcast(builder.xor(builder.bitcast(args[0], mask.type), mask), args[0].type)

    return value(value, types.boolean), build


@intrinsic
def append_marked(_: Any, target: Any, marks: Any, first: Any) -> Any:
    """Write `first` plus the number of each of 16 marked lanes, and return how many there are.

    Up to 8 more places are overwritten. A table spares the processor a guess for each lane.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lists = b"".join(
            bytes(lane for lane in range(8) if byte >> lane & 1).ljust(8, b"\0")
            for byte in range(256)
        )
        table = context.insert_unique_const(builder.module, ".lanes", cgutils.make_bytearray(lists))
        table, written = builder.bitcast(table, _BYTE.as_pointer()), _INT64(0)
        for half in (0, 8):
            byte = builder.and_(builder.lshr(args[1], _INT64(half)), _INT64(255))
            row = _address(builder, table, builder.mul(byte, _INT64(8)), _BYTE, 8)
            lanes = builder.zext(builder.load(row, align=1), ir.VectorType(_INT32, 8))
            origin = _splat(builder, builder.add(args[2], _INT32(half)), 8)
            place = _address(builder, args[0], written, _INT32, 8)
            builder.store(builder.add(lanes, origin), place, align=1)
            written = builder.add(written, builder.ctpop(byte))
        return written

    return types.int64(target, types.int64, types.int32), build


@intrinsic
def tally(_: Any, counts: Any, mask: Any) -> Any:
    """`counts`, plus 1 where `mask`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.add(args[0], builder.zext(args[1], args[0].type))

    return counts(counts, mask), build


@intrinsic
def tally_differences(_: Any, counts: Any, words: Any, word: Any) -> Any:
    """`counts`, plus the number of bits in which each lane of `words` differs from `word`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(args[1].type, [args[1].type])
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.ctpop.v{LANES}i64")
        differences = builder.xor(args[1], _splat(builder, args[2]))
        return builder.add(args[0], builder.call(function, [differences]))

    wide = Vector(types.int64)
    return wide(wide, wide, types.int64), build


@intrinsic
def narrowed(_: Any, vector: Any) -> Any:
    """A vector of int64 as int32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.trunc(args[0], ir.VectorType(_INT32, LANES))

    return Vector(types.int32)(vector), build


@intrinsic
def choose(_: Any, mask: Any, chosen: Any, otherwise: Any) -> Any:
    """Lane by lane, `chosen` where `mask`, and else `otherwise`."""
    return chosen(mask, chosen, chosen), lambda _, builder, __, args: builder.select(*args)


@intrinsic
def higher(_: Any, left: Any, right: Any) -> Any:
    """Lane by lane, the higher of two vectors, passing over NaN.

    LLVM would turn a `choose` that is stored back into a masked store, which is slow on AMD's AVX2.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operation, letter = (
            ("maxnum", "f") if isinstance(left.dtype, types.Float) else ("smax", "i")
        )
        name = f"llvm.{operation}.v{LANES}{letter}{left.dtype.bitwidth}"
        kind = ir.FunctionType(args[0].type, [args[0].type] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return left(left, left), build


@intrinsic
def total(_: Any, counts: Any) -> Any:
    """The sum of the lanes of an int32 vector."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.FunctionType(_INT32, [args[0].type])
        name = f"llvm.vector.reduce.add.v{LANES}i32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)

    return types.int32(Vector(types.int32)), build


@intrinsic
def bits(_: Any, mask: Any) -> Any:
    """Lane i as bit i."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(LANES)), _INT64)

    return types.int64(mask), build


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    """How many bits are set."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of the lowest set bit."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.cttz(args[0], cgutils.false_bit)

    return types.int64(types.int64), build


@intrinsic
def bit_length(_: Any, word: Any) -> Any:
    """As `int.bit_length`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sub(_INT64(64), builder.ctlz(args[0], cgutils.false_bit))

    return types.int64(types.uint64), build


@intrinsic
def shifted_left(_: Any, value: Any, places: Any) -> Any:
    """`value << places` in 32 bits. numba would shift in 64, with half as many lanes."""
    return types.int32(types.int32, types.int32), lambda _, builder, __, args: builder.shl(*args)


@intrinsic
def like(_: Any, value: Any, example: Any) -> Any:
    """`value` in the type of `example`; numba would widen float32 to float64."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return context.cast(builder, args[0], value, example)

    return example(value, example), build


def _with_sign_of(builder: Any, word: Any) -> tuple[Any, Any]:
    """All ones if `word` is negative, and the mask of its other bits."""
    integer = word.type
    return builder.ashr(word, integer(integer.width - 1)), integer(2 ** (integer.width - 1) - 1)


@intrinsic
def integer_key(_: Any, value: Any) -> Any:
    """A float's bits as an integer that rises with it, much as its logarithm does. ±0 give 0."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(value, types.Integer):
            return args[0]
        raw = builder.bitcast(args[0], ir.IntType(value.bitwidth))
        negative, magnitude = _with_sign_of(builder, raw)
        return builder.sub(builder.xor(builder.and_(raw, magnitude), negative), negative)

    return types.Integer.from_bitwidth(value.bitwidth)(value), build


@intrinsic
def half_keys(_: Any, raw: Any) -> Any:
    """`integer_key` and magnitude of 16-bit floats, from a vector of their bits as int16."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        half = args[0].type.element
        negative = builder.ashr(args[0], _splat(builder, half(15)))
        magnitudes = builder.and_(args[0], _splat(builder, half(2**15 - 1)))
        keys = builder.sub(builder.xor(magnitudes, negative), negative)
        return context.make_tuple(builder, signature.return_type, [keys, magnitudes])

    return types.UniTuple(raw, 2)(raw), build


@intrinsic
def from_key(_: Any, key: Any, example: Any) -> Any:
    """The number, of the type of `example`, that has this `integer_key`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if isinstance(example, types.Integer):
            return args[0]
        negative, magnitude = _with_sign_of(builder, args[0])
        size = builder.sub(builder.xor(args[0], negative), negative)
        sign = builder.and_(negative, builder.not_(magnitude))
        return builder.bitcast(builder.or_(size, sign), args[1].type)

    return example(types.Integer.from_bitwidth(example.bitwidth), example), build


@intrinsic
def least(_: Any, example: Any) -> Any:
    """The lowest number of that type."""
    value = float("-inf") if isinstance(example, types.Float) else example.minval
    return example(example), lambda context, *_: context.get_constant(example, value)


@intrinsic
def running_total(_: Any, counts: Any, earlier: Any) -> Any:
    """`earlier` plus the sum of `counts` through each lane, and the last of those in every lane."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums, zeros = args[0], ir.Constant(args[0].type, None)
        for reach in (1 << power for power in range(LANES.bit_length() - 1)):
            lanes = [lane - reach if lane >= reach else LANES for lane in range(LANES)]
            sums = builder.add(sums, _shuffle(builder, sums, zeros, lanes))
        whole = _shuffle(builder, sums, zeros, [LANES - 1] * LANES)
        both = [builder.add(part, args[1]) for part in (sums, whole)]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(counts, 2)(counts, counts), build


def _extreme(builder: Any, operator: str, left: Any, right: Any) -> Any:
    return builder.select(builder.icmp_signed(operator, left, right), left, right)


def _exchanges(partners: list[int]) -> Any:
    """Each round compares place i of two vectors with place i ^ partner, and puts the lower first.

    A round gathers all the first places in one vector, so one minimum and one maximum do it.
    """

    @intrinsic
    def exchange(_: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            both, held = args, list(range(2 * LANES))  # the place that each lane holds

            def gathered(places: list[int]) -> Any:
                return _shuffle(builder, both[0], both[1], [held.index(at) for at in places])

            for partner in partners:
                # Those that are in the first vector keep their lanes, which is cheap on AVX2 too.
                top, across = 1 << (partner.bit_length() - 1), held[0] ^ held[LANES]
                firsts = [i ^ (top | across) if i & top else i for i in held[:LANES]]
                seconds = [place ^ partner for place in firsts]
                pair = gathered(firsts), gathered(seconds)
                both = [_extreme(builder, operator, *pair) for operator in "<>"]
                held = firsts + seconds
            ordered = [gathered(list(range(at, at + LANES))) for at in (0, LANES)]
            return context.make_tuple(builder, signature.return_type, ordered)

        return types.UniTuple(left, 2)(left, left), build

    return exchange


# Batcher's networks, for integers. The second takes values that rise and fall only once.
sorted_pair = _exchanges([1, 3, 1, 7, 2, 1, 15, 4, 2, 1, 31, 8, 4, 2, 1])
merged_pair = _exchanges([16, 8, 4, 2, 1])


@intrinsic
def mirrored(_: Any, vector: Any) -> Any:
    """The lanes in reverse order."""
    lanes = list(reversed(range(LANES)))
    return vector(vector), lambda _, builder, __, args: _shuffle(builder, args[0], args[0], lanes)


@intrinsic
def extremes(_: Any, left: Any, right: Any) -> Any:
    """Lane by lane, the lower and the higher of two vectors of integers."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        both = [_extreme(builder, operator, *args) for operator in "<>"]
        return context.make_tuple(builder, signature.return_type, both)

    return types.UniTuple(left, 2)(left, left), build


@intrinsic
def masked(_: Any, vector: Any, mask: Any) -> Any:
    """Only these bits of each lane."""
    return vector(vector, types.int32), lambda _, builder, __, args: builder.and_(
        args[0], _splat(builder, args[1])
    )


@intrinsic
def transpose_square(_: Any, source: Any, source_step: Any, target: Any, target_step: Any) -> Any:
    """Transpose `SQUARE` × `SQUARE` cells. The steps are those between rows."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        element = context.get_value_type(source.dtype)

        def row(start: Any, step: Any, number: int) -> Any:
            return _address(builder, start, builder.mul(step, _INT64(number)), element, SQUARE)

        rows = [builder.load(row(args[0], args[1], number), align=1) for number in range(SQUARE)]
        # Swap the off-diagonal quarters of ever larger squares.
        for half in (1 << power for power in range(SQUARE.bit_length() - 1)):
            upper = [SQUARE + lane - half if lane & half else lane for lane in range(SQUARE)]
            lower = [lane + half for lane in upper]
            for top in (number for number in range(SQUARE) if not number & half):
                pair = rows[top], rows[top + half]
                rows[top] = _shuffle(builder, *pair, upper)
                rows[top + half] = _shuffle(builder, *pair, lower)
        for number, values in enumerate(rows):
            builder.store(values, row(args[2], args[3], number), align=1)

    return types.void(source, types.int64, target, types.int64), build
