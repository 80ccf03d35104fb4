import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
from sklearn.datasets import _twenty_newsgroups as peer
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer

from ood.core import DataError, MissingDataError
from ood.data.cache import Entry
from ood.data.tabular.newsgroups import ARCHIVE, Newsgroups
from ood.data.tabular.posts import body, read_posts
from tests.samples import load, write_newsgroups

SMALL = {"components": 5, "val_fraction": 0, "test_id_fraction": 0}


def by_scikit_learn(post):
    return peer.strip_newsgroup_quoting(peer.strip_newsgroup_footer(peer.strip_newsgroup_header(post)))


@pytest.mark.slow
def test_the_real_posts_are_stripped_as_scikit_learn_does_and_split_as_the_paper_does(real_data):
    with tarfile.open(real_data / ARCHIVE.path) as archive:
        posts = [archive.extractfile(member).read().decode("latin-1") for member in archive if member.isfile()]
    assert len(posts) == 18_846 and all(body(post) == by_scikit_learn(post) for post in posts)
    source, benchmark = load(Newsgroups(**SMALL, terms=200), real_data)
    shares = np.bincount(benchmark["test_ood"].environment) / np.bincount(benchmark["test_ood"].environment).sum()
    assert source.provenance == "real" and len(benchmark["train"]) + len(benchmark["test_ood"]) == 18_846
    assert shares == pytest.approx(np.arange(1, 6) / 15, abs=0.04)  # ties make the quintiles uneven


@pytest.mark.parametrize("vocabulary", ["train", "all"])
def test_the_features_span_those_of_a_plain_pipeline(vocabulary, generated_data):
    texts = np.array([text for _, text in read_posts(generated_data / ARCHIVE.path)])
    dataset = Newsgroups(**SMALL | {"components": 21}, vocabulary=vocabulary)
    source, train = load(dataset, generated_data)[0], np.arange(0, len(texts), 2)
    ours = dataset._features(Entry(source.files["counts"]), train, np.arange(len(texts)), 0)
    weights = (
        TfidfVectorizer(stop_words="english").fit(texts[train] if vocabulary == "train" else texts).transform(texts)
    )
    theirs = TruncatedSVD(21, algorithm="arpack").fit(weights[train]).transform(weights)
    theirs = (theirs - theirs[train].mean(axis=0)) / theirs[train].std(axis=0)
    assert np.abs(ours[:, :3]) == pytest.approx(np.abs(theirs[:, :3]), abs=1e-3)


def test_split_seed_fixes_the_rows_and_the_features(generated_data):
    def inputs(seed, **settings):
        return load(Newsgroups(**SMALL, **settings), generated_data, seed)[1]["test_ood"].inputs

    assert np.array_equal(inputs(1, split_seed=0), inputs(0)) and not np.array_equal(inputs(1), inputs(0))


def test_the_unpacked_folder_with_other_line_ends_reads_like_the_archive(generated_data):
    shutil.unpack_archive(generated_data / ARCHIVE.path, "data/20newsgroups")
    for path in Path("data").glob("*/*/*/*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    (path.parent / ".DS_Store").write_bytes(b"\0")
    packed, unpacked = (load(Newsgroups(**SMALL), folder)[0] for folder in (generated_data, Path("data").resolve()))
    assert packed.checksum == unpacked.checksum and packed.provenance == "subset"


def test_bad_files_and_settings_name_their_cause(generated_data):
    with pytest.raises(MissingDataError, match=r"20news-bydate\.tar\.gz"):
        load(Newsgroups())
    with pytest.raises(DataError, match="Keep it below"):
        load(Newsgroups(components=5000), generated_data)
    path = write_newsgroups(Path("few"), groups=3)
    with pytest.raises(DataError, match="3 groups, not 20"):
        load(Newsgroups(), Path("few"))
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(DataError, match="is not 20 Newsgroups"):
        load(Newsgroups(), Path("few"))
