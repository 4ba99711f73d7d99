import pickle
import pickletools
import zipfile

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from retreval import InputError
from retreval.cli import main
from retreval.io.load import load

CLIPS, SENTENCES = ["P1_0", "P1_1", "P1_2", "P2_0"], ["P1_2", "P1_0"]
SQUARE = np.arange(16, dtype=np.float32).reshape(4, 4) / 4
SCORES = SQUARE[:, [2, 0]]


@pytest.fixture
def submit(epic_folder):
    def submit(scores, *options, out="out.zip"):
        path = epic_folder / ("scores.csv" if isinstance(scores, pd.DataFrame) else "scores.npy")
        scores.to_csv(path) if isinstance(scores, pd.DataFrame) else np.save(path, scores)
        levels = ["--sls-pt", 2, "--sls-tl", 3, "--sls-td", 3] if options != (None,) else []
        arguments = [path, "--epic", epic_folder, "--out", epic_folder / out, *levels]
        arguments += filter(None, options)
        return CliRunner().invoke(main, ["epic-submission", *map(str, arguments)])

    return submit


def pickle_in(folder):
    with zipfile.ZipFile(folder / "out.zip") as archive:
        assert archive.namelist() == ["test.pkl"]
        return archive.read("test.pkl")


def zipped(folder, content, protocol=4, name="test.pkl", method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(folder / "in.zip", "w", method) as archive:
        archive.writestr(name, pickle.dumps(content, protocol))
        archive.writestr("__MACOSX/test.pkl", b"")
    return folder / "in.zip"


def test_no_supervision_level_is_declared_for_the_user(submit, epic_folder):
    result = submit(SCORES, None)

    assert result.exit_code == 2 and "--sls-pt" in result.stderr
    assert not (epic_folder / "out.zip").exists()


def test_the_submission_holds_what_the_challenge_asks_for(submit, epic_folder):
    result = submit(SCORES, "--sls-pt", 4)

    content = pickle.loads(pickle_in(epic_folder))
    assert result.exit_code == 0 and "--sls-pt 4 --sls-tl 3 --sls-td 3" in result.stdout
    np.testing.assert_array_equal(content.pop("sim_mat"), SCORES, strict=True)
    assert content.pop("vis_ids").tolist() == CLIPS
    assert content.pop("txt_ids").tolist() == SENTENCES
    assert content == {
        "version": "0.1",
        "challenge": "multi_instance_retrieval",
        "sls_pt": 4,
        "sls_tl": 3,
        "sls_td": 3,
    }


def test_the_pickle_names_only_what_numpy_1_has_too(submit, epic_folder):
    submit(SCORES)

    words = {word for _, word, _ in pickletools.genops(pickle_in(epic_folder))}
    assert {word for word in words if isinstance(word, str) and "numpy" in word} == {"numpy"}


@pytest.mark.parametrize(
    "scores",
    [
        SCORES.astype(">f8"),
        SQUARE,
        pd.DataFrame(SCORES),
        pd.DataFrame(SCORES, CLIPS, SENTENCES).iloc[[2, 0, 3, 1], ::-1],
        pd.DataFrame(SQUARE, CLIPS, CLIPS).iloc[[2, 0, 3, 1], [1, 2, 3, 0]],
    ],
)
@pytest.mark.filterwarnings("default")
def test_scores_are_put_in_the_order_of_the_annotations(submit, epic_folder, scores):
    result = submit(scores, "--force")

    loaded = load(epic_folder / "out.zip")
    np.testing.assert_array_equal(loaded, SCORES)
    assert (loaded.row_ids.tolist(), loaded.column_ids.tolist()) == (CLIPS, SENTENCES)
    assert ("2 sentences were selected" in result.stderr) == (scores.shape == (4, 4))


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        (np.where(SCORES == 1, np.nan, SCORES), "NaN at row 1, column 1"),
        (SCORES.T, "transpose"),
        (SCORES[:3], "(4, 2)"),
        (SCORES[0], "(clips, sentences)"),
        (pd.DataFrame(SCORES, [*CLIPS[:3], "P9_9"], SENTENCES), "P9_9"),
    ],
)
def test_bad_scores_leave_the_old_file_alone(submit, epic_folder, write, scores, message):
    old = write("old", "out.zip")

    result = submit(scores, "--force")

    assert result.exit_code == 2 and message in result.stderr
    assert old.read_text() == "old" and not list(epic_folder.glob(".*"))


@pytest.mark.parametrize("out", ["scores.npy", "absent/out.zip"])
def test_a_bad_destination_is_refused(submit, epic_folder, out):
    assert submit(SCORES, out=out).exit_code == 2
    np.testing.assert_array_equal(np.load(epic_folder / "scores.npy"), SCORES)


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("kind", [list, np.array, lambda ids: np.array(ids, object), pd.Index])
def test_other_peoples_submissions_load(tmp_path, protocol, kind):
    content = {
        "version": 0.1,
        "sim_mat": SCORES,
        "vis_ids": kind(CLIPS),
        "txt_ids": kind(SENTENCES),
    }

    loaded = load(zipped(tmp_path, content, protocol, "folder/test.pkl"))

    np.testing.assert_array_equal(loaded, SCORES)
    assert (loaded.row_ids.tolist(), loaded.column_ids.tolist()) == (CLIPS, SENTENCES)
    assert {type(name) for name in loaded.row_ids} == {str}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ({"sim_mat": SCORES, "vis_ids": CLIPS}, {}, "lacks txt_ids"),
        ({"sim_mat": SCORES.T, "vis_ids": CLIPS, "txt_ids": SENTENCES}, {}, "transpose"),
        (SCORES, {}, "must hold a dict"),
        ({}, {"name": "other.pkl"}, "0 files named test.pkl"),
        ({}, {"method": zipfile.ZIP_BZIP2}, "deflate"),
    ],
)
def test_faulty_submissions_name_their_fault(tmp_path, content, options, message):
    with pytest.raises(InputError, match=message):
        load(zipped(tmp_path, content, **options))
