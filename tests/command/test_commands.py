"""Each command and option does what the library does."""

import base64
import tomllib
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn import metrics

import xpcluster as xc
from xpcluster._cli import extras, steps

from .conftest import GROUPS, ROWS, X, as_text

MEANS = [X[j == GROUPS].mean(axis=0) for j in range(3)]


def test_fit_finds_k_and_sums_up(command):
    summary = command("fit data.csv --label kind -o out.csv --stats stats.csv")
    assert summary["features"] == ["width", "price", "change"]
    assert summary["left_out"] == {"name": "text", "kind": "label"}
    assert (summary["sizes"], summary["accuracy"], summary["engine"]) == ([20] * 3, 1, "numba")
    assert summary["class_counts"] == (20 * np.eye(3)).tolist()
    np.testing.assert_allclose(summary["centers"], MEANS)
    assert pd.read_csv("out.csv")["cluster"].tolist() == GROUPS.tolist()
    stats = pd.read_csv("stats.csv")
    np.testing.assert_allclose(stats["std price"], [X[j == GROUPS, 1].std() for j in range(3)])
    text = " ".join(command.text("fit data.csv -k 2-3 --label kind").split())
    for part in ("60 used, 0 omitted", "name (text)", "* 3", "1 20 33.3%", "cluster a b c", "Try -k 1-12"):
        assert part in text


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("--init random --n-init 2 --max-iter 1", xc.KMeans(4, init="random", n_init=2, max_iter=1)),
        ("--method fcm --m 1.5 --no-accelerate", xc.FuzzyCMeans(4, m=1.5, accelerate=False)),
        ("--method isodata --max-std 2 --scale minmax", xc.ISODATA(4, max_std=2, scale="minmax")),
        (
            "--method gmm --covariance-type diag --init random",
            xc.GaussianMixture(4, covariance_type="diag", init_params="random"),
        ),
        ("--method gath-geva --m 2", xc.GathGeva(4, m=2)),
        ("--method isodata --criterion hint", xc.ISODATA(4, criterion="hint")),
        ("--method balanced --min-size 12 --max-size 18", xc.BalancedKMeans(4, min_size=12, max_size=18)),
        ("--method fuzzy-isodata --max-samples 50", xc.FuzzyISODATA(4, max_samples=50)),
        (
            "--method gk --max-condition 9 --init maximin",
            xc.GustafsonKessel(4, max_condition=9, init="maximin"),
        ),
    ],
)
def test_options_are_the_estimators_parameters(command, monkeypatch, options, model):
    monkeypatch.setattr(steps, "verdict_on", lambda *_: {})  # its refits are slow on this engine
    summary = command(f"fit data.csv -k 4 --seed 7 --engine array-api {options} -o a.npy --save model.npz")
    model.set_params(random_state=7, engine="array-api").fit(X)
    assert summary["centers"] == model.cluster_centers_.tolist()
    np.testing.assert_array_equal(np.load("a.npy"), model.labels_)
    assert xc.load("model.npz").feature_names_in_.tolist() == ROWS[0][1:4]


def test_predict_matches_columns_by_name_and_keeps_the_scaling(command):
    command("fit data.csv -k 3 --method fcm --scale standard --memberships --save model.npz -o first.csv")
    table = pd.read_csv("data.csv")[::3].assign(extra=5.5).rename(columns={"price": "Price "})
    table[table.columns[::-1]].to_csv("more.csv", index=False)
    command("predict model.npz more.csv -o second.csv --memberships")
    first, second = (pd.read_csv(name).loc[:, "cluster":] for name in ("first.csv", "second.csv"))
    np.testing.assert_allclose(second, first[::3])
    np.testing.assert_allclose(second.iloc[:, 1:].sum(axis=1), 1)
    table.drop(columns="width").to_csv("more.csv", index=False)
    assert "asks for 'width'" in command.error("predict model.npz more.csv")


@pytest.mark.parametrize("second", ["b.csv", "b.xlsx", "b.parquet"])
@pytest.mark.parametrize(("out", "read"), [("out.csv", pd.read_csv), ("out.parquet", pd.read_parquet)])
def test_several_tables_are_rows_in_order(command, second, out, read):
    table = pd.read_csv("data.csv")
    Path("a.csv").write_text(as_text([["A title"], *ROWS[:2], [], *ROWS[2:3]]))
    rest = table[2:][table.columns[::-1]]
    {"b.csv": rest.to_csv, "b.xlsx": rest.to_excel, "b.parquet": rest.to_parquet}[second](second, index=False)
    summary = command(f"fit a.csv {second} -k 3 --label kind -o {out}")
    assert (summary["used"], summary["accuracy"], summary["classes"]) == (60, 1, list("abc"))
    pd.testing.assert_frame_equal(read(out), table.assign(cluster=GROUPS), check_dtype=False)


def test_tables_with_other_columns_are_not_joined(command):
    pd.read_csv("data.csv").assign(more=1.5).to_csv("wider.csv", index=False)
    assert "Only one of data.csv and wider.csv has the column 'more'" in command.error(
        "fit data.csv wider.csv"
    )


def test_an_earlier_result_is_no_feature(command):
    command("fit data.csv -k 3 -o out.csv")
    assert command("fit out.csv -k 2 -o again.csv")["left_out"]["cluster"] == "an earlier result"
    assert list(pd.read_csv("again.csv"))[-2:] == ["cluster", "cluster_2"]


@pytest.mark.parametrize("option", ["--columns change,width", "--columns 4,2", "--bands 4-2 --exclude price"])
def test_columns_are_chosen_by_name_or_position(command, option):
    assert command(f"fit data.csv -k 3 {option}")["features"] == ["change", "width"]


def test_columns_in_different_units_are_standardised(command):
    table = pd.read_csv("data.csv").eval("price = price * 100")
    table.to_csv("units.csv", index=False)
    squares = np.square(X - np.array(MEANS)[GROUPS]).sum(axis=0)
    summary = command("fit units.csv -k 3")
    assert summary["objective"] == pytest.approx(np.sum(squares / X.var(axis=0)))
    assert "different units" in summary["about"]["Scaling"]
    assert command("tree units.csv -k 3")["scale"] == "standard"
    assert command("fit units.csv -k 3 --scale none")["objective"] == pytest.approx(squares @ [1, 1e4, 1])
    np.save("units.npy", table[ROWS[0][1:4]])
    for line in ("fit data.csv -k 3", "fit units.npy -k 3", "fit units.csv -k 3 --metric cosine"):
        assert command(line)["scale"] is None
    assert "--height is taken in the data's units" in command.text("tree units.csv --height 50")


def test_the_verdict_comes_first(command):
    assert command.text("fit data.csv").startswith("Clear groups: all 3 clusters stand apart.")
    np.save("one.npy", np.random.default_rng(0).normal(size=(200, 3)))
    summary = command("fit one.npy --report report.html")
    assert (summary["n_clusters"], summary["verdict"]["strength"], summary["notes"]) == (1, "none", [])
    text = Page("report.html").text
    assert text.index(summary["verdict"]["text"]) < text.index("Profiles") < text.index("How they were found")


def test_the_report_says_what_the_groups_are(command):
    command("fit data.csv -k 3 --report report.html")
    text = [each.strip() for each in Page("report.html").text if each.strip()]
    card = text[text.index("Cluster 0") : text.index("Cluster 1")]
    assert card[2].startswith("Much lower in ")
    assert card[2].endswith("100% have kind “a”.")
    nearest = np.argsort(np.linalg.norm(X - MEANS[0], axis=1))[:5]
    assert card[3:9] == ["Most typical:", *(f"item {i}" for i in nearest)]
    division = text[text.index("The text columns") : text.index("Pictures")]
    assert division[2:] == [
        *("kind", "association 1.00", "cluster", "a", "b", "c"),
        *("0", "100%", "1", "100%", "2", "100%", "all", "33%", "33%", "33%"),
    ]


def test_noise_is_told_from_omitted_rows(command):
    Path("far.csv").write_text(as_text([*ROWS, ["far", "60", "1470", "0", "a"], ["gap", "", "0", "0", "a"]]))
    fit = "fit far.csv -k 3 --method fcm --m 2 --noise --scale none --save model.npz"
    for line in (fit, "predict model.npz far.csv"):
        summary = command(f"{line} -o out.csv --memberships")
        assert (summary["used"], summary["noise"], summary["first_omitted"]) == (60, 1, [63])
        out = pd.read_csv("out.csv")
        np.testing.assert_array_equal(out["cluster"], [*GROUPS, -1, np.nan])
        assert 0 < out.loc[60, "membership_0":].sum() < 0.1


def test_incomplete_rows_can_be_kept(command):
    table = pd.DataFrame(X, columns=ROWS[0][1:4]).mask(np.arange(60)[:, None] % 5 == np.arange(3))
    table.to_csv("gaps.csv", index=False)
    assert "36 rows with gaps were omitted. --keep-incomplete" in command("fit gaps.csv -k 3")["notes"][0]
    fit = "fit gaps.csv -k 3 --keep-incomplete --save model.npz --report report.html"
    for line in (fit, "predict model.npz gaps.csv"):
        assert command(f"{line} -o out.csv --distances --stats stats.csv")["notes"] == []
        assert pd.read_csv("out.csv")["cluster"].tolist() == GROUPS.tolist()
        np.testing.assert_allclose(pd.read_csv("stats.csv").filter(like="mean"), table.groupby(GROUPS).mean())


@pytest.mark.parametrize(
    "options", ["--scale log", "--scale rows", "--metric cosine", "--metric cityblock", "--method gk"]
)
def test_distances_are_those_of_transform(command, monkeypatch, options):
    monkeypatch.setattr(steps, "verdict_on", lambda *_: {})
    command(f"fit data.csv -k 3 {options} --distances -o out.csv --save model.npz")
    out = pd.read_csv("out.csv")
    expected = xc.load("model.npz").transform(out[ROWS[0][1:4]])[range(60), out["cluster"]]
    np.testing.assert_allclose(out["distance"], expected, rtol=1e-6)


def test_outliers_keep_their_rows_and_move_no_centre(command):
    Path("far.csv").write_text(as_text([*ROWS, ["far", "900", "0", "0", "a"], ["gap", "", "0", "0", "a"]]))
    summary = command("fit far.csv -k 3 --drop-outliers -o out.csv")
    out = pd.read_csv("out.csv")
    assert out["outlier"][60:].tolist() == [1, 0]
    assert out["cluster"][60:].isna().all()
    assert (summary["omitted"], summary["first_omitted"]) == (1, [63])
    np.testing.assert_allclose(summary["centers"], out.groupby("cluster")[ROWS[0][1:4]].mean())


@pytest.mark.parametrize("order", "CF")
def test_embeddings(command, order):
    vectors = np.array(np.eye(3)[GROUPS] * np.arange(1, 61)[:, None] + 0.01, "float16", order=order)
    vectors[5] = 0
    np.save("vectors.npy", vectors)
    fit = "fit vectors.npy -k 3 --metric cosine --method fcm --engine array-api"
    summary = command(f"{fit} --memberships -o labels.npy")
    labels, shares = np.load("labels.npy"), np.load("labels.memberships.npy")
    assert (labels[5], summary["omitted"]) == (-1, 1)
    assert np.isnan(shares[5]).all()
    assert metrics.adjusted_rand_score(np.delete(GROUPS, 5), np.delete(labels, 5)) == 1
    np.testing.assert_array_equal(np.delete(shares, 5, 0).argmax(axis=1), np.delete(labels, 5))
    command(f"{fit} -o labels.csv")
    assert pd.read_csv("labels.csv")["cluster"].tolist() == labels.tolist()


def test_compare(command):
    results = command("compare data.csv -k 3 --label kind --seeds 2 --method kmeans,isodata")["comparison"]
    assert [(each["method"], len(each["runs"])) for each in results] == [("kmeans", 2), ("isodata", 2)]
    assert results[0]["objective"] == pytest.approx(np.sum((X - np.array(MEANS)[GROUPS]) ** 2))
    assert results[0]["silhouette"] == pytest.approx(metrics.silhouette_score(X, GROUPS))
    assert results[0]["davies_bouldin"] == pytest.approx(metrics.davies_bouldin_score(X, GROUPS))
    assert "100.0%" in command.text("compare data.csv -k 3 --label kind --seeds 1 --method kmeans")


@pytest.mark.parametrize(
    ("option", "cut"),
    [("--cutoff 0.9", (0.9, "inconsistent")), ("--height 2", (2, "distance")), ("-k 5", (5, "maxclust"))],
)
def test_tree_cuts_as_scipy_does(command, option, cut):
    command(f"tree data.csv --method average {option} -o out.npy --plot tree.png")
    expected = hierarchy.fcluster(hierarchy.linkage(X, "average"), *cut)
    assert metrics.adjusted_rand_score(expected, np.load("out.npy")) == 1
    assert Path("tree.png").read_bytes().startswith(b"\x89PNG")


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text.append(data)


@pytest.mark.parametrize("line", ["fit -k 2-4 --method fcm", "fit --method isodata", "tree -k 3"])
def test_the_report_stands_alone_and_text_stays_text(command, line):
    names, kind = ["<script>x</script>", "=1+$a^$ &amp; 重"], "<b>kind</b>"
    pd.DataFrame(X[:, :2], columns=names).assign(kind=kind).to_csv("odd.csv", index=False)
    command(f"{line} odd.csv --label kind --report report.html")
    page = Page("report.html")
    assert not page.tags & {"script", "b", "link"}
    assert {*names, kind, "Cluster 0", "Cluster 2"} <= set(page.text)
    assert all(link.startswith("data:image/svg+xml;base64,") for link in page.links)
    scatter = ElementTree.fromstring(base64.b64decode(page.links[0].partition(",")[2]))
    assert set(names) <= set(scatter.itertext())


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit absent.csv", "Cannot read absent.csv"),
        ("fit data.csv -k 0", "-k takes a number"),
        ("fit data.csv -k 99", "-k 99 is more than the number of rows"),
        ("fit data.csv --m 2", "--m does not apply to kmeans"),
        ("fit data.csv --method balanced", "a number for -k"),
        ("fit data.csv --noise", "--noise does not apply to kmeans. It needs --method fcm."),
        ("fit data.csv --method gk --keep-incomplete", "--keep-incomplete needs --method kmeans or fcm"),
        ("fit data.csv --method fcm --m 1", "--m must"),
        ("fit data.csv -k 3 --criterion silhouette", "needs -k auto or a range"),
        ("fit data.csv -k 3 --device cuda:99", "needs CuPy"),
        ("fit data.csv --memberships -o out.csv", "needs a fit with --method fcm"),
        ("fit data.csv --label colour", "--label asks for 'colour'"),
        ("fit data.csv --columns name", "Row 2, column 'name' has 'item 0'"),
        ("fit data.csv -o out.tif", "--output must end in .csv"),
        ("predict data.csv data.csv", "not a saved xpcluster model"),
        ("compare data.csv --method dbscan", "got 'dbscan'"),
        ("tree data.csv", "one of --cutoff, --height and -k"),
        ("tree data.csv -k 2 --height 1", "one of --cutoff, --height and -k"),
    ],
)
def test_a_mistake_gets_its_cause_and_leaves_nothing(command, line, message):
    assert message in command.error(line)
    assert [path.name for path in Path().iterdir()] == ["data.csv"]


@pytest.mark.parametrize(("module", "extra"), [("jinja2", "cli"), ("rasterio", "geo")])
def test_a_missing_extra_gives_its_install_command(command, monkeypatch, module, extra):
    monkeypatch.setattr(extras, "find_spec", lambda name: name != module)
    Path("scene.tif").touch()
    error = command.error("fit scene.tif")
    assert f"the {extra} extra" in error
    assert error.endswith(f"-m pip install {module}\n")


def test_the_extras_are_those_of_the_package():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    for extra, modules in extras.MODULES.items():
        wanted = project["optional-dependencies"][extra]
        assert {each.partition(">")[0].replace("-", "_") for each in wanted} == set(modules)


def test_wine_reaches_the_published_objective(command, data):
    summary = command(f"fit '{data}/winequality-white.csv' -k 5 --method fcm --label quality --scale none")
    assert summary["objective"] == pytest.approx(967084.9866, abs=1e-3)
    assert summary["purity"] == pytest.approx(0.457, abs=1e-3)


def test_outliers_and_trees_need_usable_rows(command, tmp_path):
    (tmp_path / "gaps.csv").write_text("a,b\n1,\n,2\n3,\n,4\n5,\n")
    assert "Every row has a gap" in command.error("fit gaps.csv -k 2 --drop-outliers")
    (tmp_path / "flat.csv").write_text("a,b\n1,1\n2,2\n3,3\n")
    assert "zero or constant" in command.error("tree flat.csv -k 2 --scale rows")
