import pytest

from retreval import InputError
from retreval.inputs.datasets import CLIPS_FILE, SENTENCES_FILE, read_annotations
from retreval.io.formats import read_table


@pytest.mark.parametrize(
    "text",
    [
        "name,size\nx,1.5\n007,-2\n",
        "\ufeffSizes;\r\n;\r\n Name ;SIZE\r\nx;1,5\r\n\r\n007;-2\r\n",
        'size\n,name,size\n0,x,"1,5"\n1,007,-2\n',
        "name   size\nx      1.5\n007    -2\n",
    ],
)
def test_columns_are_found_by_name(write, text):
    table = read_table(write(text), required=["name", "size"])

    assert len(table) == 2 and "Size" in table and "other" not in table
    assert table.text("name").tolist() == ["x", "007"]
    assert table.numbers("size").tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,weight\nx,1\n", "no column 'size'.*'name', 'weight'"),
        ("size,size\n1,2\n", "two columns"),
        ("name,size\n", "no rows"),
        ('name,size\n"two\nlines",1\n\ny,\n', "row 5, column 'size' is empty"),
        ("name,size\nx,inf\n", "row 2, column 'size' is infinite"),
        ("name,size\nx,1\ny,1,5\n", "row 3 has 3 cells"),
    ],
)
def test_faulty_tables_name_the_place(write, text, message):
    with pytest.raises(InputError, match=message):
        read_table(write(text), required=["size"]).numbers("size")


@pytest.mark.parametrize("name", ["verb_class", "Verb Class"])
def test_sentences_take_their_clip_by_id(epic_folder, name):
    path = epic_folder / CLIPS_FILE
    path.write_text(path.read_text().replace("verb_class", name))

    annotations = read_annotations(epic_folder)

    assert annotations.clip_ids.tolist() == ["P1_0", "P1_1", "P1_2", "P2_0"]
    assert annotations.sentence_ids.tolist() == ["P1_2", "P1_0"]
    assert annotations.verbs == [0, 0, 1, 3]
    assert annotations.nouns == [{2}, {2}, {2, 49}, {7}]
    assert annotations.sentence_rows.tolist() == [2, 0]


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        (CLIPS_FILE, "P1_1", "P1_0", "row 3.* repeats 'P1_0' from row 2"),
        (CLIPS_FILE, "[7]", "[7", "row 5, column 'all_noun_classes'"),
        (CLIPS_FILE, ",3,", ",3.5,", "row 5.* whole number"),
        (CLIPS_FILE, "verb_class", "verb", "no column 'verb_class'"),
        (SENTENCES_FILE, "P1_0", "P9_9", "row 3.*'P9_9', which is not a clip"),
    ],
)
def test_faulty_annotations_name_the_place(epic_folder, name, old, new, message):
    path = epic_folder / name
    path.write_text(path.read_text().replace(old, new))

    with pytest.raises(InputError, match=message):
        read_annotations(epic_folder)


def test_a_folder_without_the_annotations_says_where_they_are(tmp_path):
    with pytest.raises(InputError, match="epic-kitchens-100-annotations"):
        read_annotations(tmp_path)


def test_the_published_annotations(shared_data):
    annotations = read_annotations(shared_data / "epic-kitchens")

    assert (len(annotations.clip_ids), len(annotations.sentence_ids)) == (9668, 3842)
    assert len(set(zip(annotations.verbs, annotations.nouns, strict=True))) == 1979
