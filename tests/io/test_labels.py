import numpy as np
import pytest

from retreval import InputError
from retreval.io.load import load, load_labels


@pytest.mark.parametrize("read", [load, load_labels])
@pytest.mark.parametrize(
    ("text", "labels", "ids"),
    [
        ("3\n1\n3\n", [3, 1, 3], None),
        ("species\n3\n-1\n3\n", [3, -1, 3], None),
        ("Labels of the test set\n\nlabel\n3\n1\n3\n", [3, 1, 3], None),
        ("1.0e+00\n2.0e+00\n", [1, 2], None),
        ("cat\ndog\nbird\n", ["cat", "dog", "bird"], None),
        ("Label\ncat\ndog\n", ["cat", "dog"], None),
        ("0\ncat\ndog\n", ["cat", "dog"], None),
        ("007\n7\n07\n", ["007", "7", "07"], None),
        ("class 1\nclass 2\nclass 1\n", ["class 1", "class 2", "class 1"], None),
        ("#cat\n#dog\nbird\n", ["#cat", "#dog", "bird"], None),
        ("id,label\na,junk\nb,junk\nc,1\n", ["junk", "junk", "1"], ["a", "b", "c"]),
        ("a.jpg cat\nb.jpg dog\n", ["cat", "dog"], ["a.jpg", "b.jpg"]),
        ("NA\nEU\nNA\n", ["NA", "EU", "NA"], None),
        ("sea lion\ncat\nsea lion\n", ["sea lion", "cat", "sea lion"], None),
        ("sea lion\nred fox\nsea lion\n", ["sea lion", "red fox", "sea lion"], None),
        ('"a, b"\nc\n"a, b"\n', ["a, b", "c", "a, b"], None),
        (",0\n0,3\n1,1\n", [3, 1], ["0", "1"]),
        ("id;species\n007;cat\n2;dog\n", ["cat", "dog"], ["007", "2"]),
        ("Test set\nid,species\nx,cat\ny,dog\n", ["cat", "dog"], ["x", "y"]),
        ("a.jpg,cat\nb.jpg,dog\n", ["cat", "dog"], ["a.jpg", "b.jpg"]),
        ("a.jpg 3\nb.jpg 1\n", [3, 1], ["a.jpg", "b.jpg"]),
        ("photo,kind\na.jpg,3\nb.jpg,1\n", [3, 1], ["a.jpg", "b.jpg"]),
    ],
)
def test_one_label_a_row(write, read, text, labels, ids):
    loaded = read(write(text))

    assert loaded.values.tolist() == labels
    assert (loaded.row_ids if ids is None else loaded.row_ids.tolist()) == ids


@pytest.mark.parametrize(
    "text",
    [
        "1,0\n0,1\n1,1\n",
        "cat,dog\n1,0\n0,1\n1,1\n",
        "class_a,class_b\nTrue,False\nFalse,True\nTrue,True\n",
        "id,cat,dog\n5,1,0\n6,0,1\n7,1,1\n",
        "id,is_label,other_class\n5,1,0\n6,0,1\n7,1,1\n",
    ],
)
def test_columns_of_flags_are_multi_hot(write, text):
    assert load_labels(write(text)).values.tolist() == [[1, 0], [0, 1], [1, 1]]


def test_a_key_picks_a_column(write):
    path = write("image,pid,Camera\na.jpg,4,c1\nb.jpg,4,c2\n")

    assert load_labels(f"{path}:pid").values.tolist() == [4, 4]
    assert load_labels(f"{path}:camera").values.tolist() == ["c1", "c2"]
    assert load_labels(f"{path}:pid").row_ids.tolist() == ["a.jpg", "b.jpg"]
    assert load(f"{path}:pid", index=False).row_ids is None
    with pytest.raises(InputError, match=":NAME"):
        load_labels(path)
    with pytest.raises(InputError, match="'image', 'pid', 'Camera'"):
        load_labels(f"{path}:label")


def test_a_first_word_that_may_be_a_header_asks_for_the_flag(write):
    path = write("species\ncat\ndog\ncat\ndog\n")

    with pytest.raises(InputError, match=r"header=True .* header=False"):
        load_labels(path)
    assert load(path, header=True).values[0] == "cat"
    assert load(path, header=False).values[0] == "species"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,label\na,cat\nb,\nc,dog\n", "row 3, column 2 is empty"),
        ("id,label\na,cat\nb,dog\nc,\n", "row 4, column 2 is empty"),
        ("1\nnan\n2\n", "row 2, column 1"),
        ("label\n1\nn/a\n2\n", "row 3, column 1"),
        ("label\n", "no rows"),
        ("4,1\n4,2\n4,2\n", ":NAME"),
    ],
)
def test_faults_name_their_cause(write, text, message):
    with pytest.raises(InputError, match=message):
        load_labels(write(text))


def test_arrays_of_labels(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, text=["cat", "dog"], hot=np.eye(2), column=[[1], [0]], cube=np.ones((2, 2, 2)))

    assert load_labels(f"{path}:text").values.tolist() == ["cat", "dog"]
    assert load_labels(f"{path}:hot").values.shape == (2, 2)
    assert load_labels(f"{path}:column").values.tolist() == [1, 0]
    with pytest.raises(InputError, match=r"\(2, 2, 2\)"):
        load_labels(f"{path}:cube")
