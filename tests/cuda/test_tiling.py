"""Launch sizes at scales that the emulated card cannot run."""

from hypothesis import example, given, settings
from hypothesis import strategies as st

from retreval.backends.arrays import MAX_SIDE
from retreval.kernels.cuda import Limits, plan_tiles
from retreval.ranking.cuda import MAX_PROBES

H100 = Limits(multiprocessors=132, shared_bytes=232_448)
T4 = Limits(multiprocessors=40, shared_bytes=65_536)
sides = st.integers(0, 31).flatmap(lambda bits: st.integers(1, min(2**bits, MAX_SIDE)))


def each_with(probes):
    return lambda width: width * probes


@settings(max_examples=500, derandomize=True)
@given(
    st.sampled_from([H100, T4]),
    sides,
    sides,
    st.floats(0, 1),
    st.sampled_from([1, 2, 4, 8]),
    st.booleans(),
)
@example(H100, 1, MAX_SIDE, 1.0, 8, False)
@example(H100, MAX_SIDE, 1, 1.0, 8, True)
def test_tiles_cover_the_block_within_the_limits_of_the_card(
    limits, queries, length, density, key_bytes, across_queries
):
    queries = min(queries, 2**38 // length)  # more cells than any card holds
    longest = min(int(density**8 * length), MAX_PROBES)

    tiling = plan_tiles(limits, queries, length, each_with(longest), key_bytes, across_queries)

    assert tiling.blocks == -(-queries // tiling.width) * -(-length // tiling.span) < 2**31
    assert tiling.threads <= limits.threads
    assert tiling.threads % tiling.width == 0
    assert tiling.spills == (tiling.capacity < tiling.width * longest)
    assert tiling.span == length or not tiling.spills
    needed = 8 * tiling.threads + 40 * tiling.width + tiling.capacity * (max(key_bytes, 4) + 16)
    assert needed <= tiling.shared_bytes <= limits.shared_bytes


def test_a_few_long_rows_fill_the_card():
    assert plan_tiles(H100, 3, 10**7, each_with(100), 4, False).blocks >= 4 * H100.multiprocessors


def test_columns_of_epic_kitchens_are_read_in_whole_sectors_and_counted_in_shared_memory():
    tiling = plan_tiles(H100, 3842, 9668, each_with(1100), 4, True)

    assert tiling.width * 4 >= 32
    assert tiling.capacity >= tiling.width * 1100
