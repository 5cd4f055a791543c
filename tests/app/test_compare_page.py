from fsl_core import compare, open_data
from fsl_core.workspace.session_state import ComparisonForm
from tests.helpers import write_photos


def test_one_click_runs_all_classes_and_a_switch_makes_the_queries_unequal(open_tab, tmp_path):
    folder = write_photos(write_photos(tmp_path / "many", classes="abcde", each=14, noise=600), classes="f", each=8)
    user = open_tab(folder).run()
    user.tab.work.compare.form = ComparisonForm(episodes=5, methods=["protonet", "tfh", "laplacianshot"])
    assert "only 5 of the 6 classes" in user.visit("Compare").text("info")
    assert user.text().count("TFH needs feature maps") == 1
    assert "TIM (transductive)" in user.widget("multiselect", "Methods").options

    user.press("Use all 6 classes")
    assert "5 6-way episodes with 3 queries a class" in user.text()
    assert ("of the 6 classes" in user.text(), "out of date" in user.text()) == (False, False)

    table = user.set("toggle", "Dirichlet queries", True).press("Run again").table("accuracy-table.csv")
    asked = {"methods": "protonet,laplacianshot", "ways": 6, "shots": 5, "queries": 3, "episodes": 5}
    fresh = compare(open_data(folder), encoders="pixels", dirichlet=True, **asked)
    assert table["loss"].round(6).tolist() == [round(result.loss, 6) for result in fresh.results]
    assert table["transductive"].tolist() == [False, True]
    assert not [name for name in user.visit("Classify").widget("selectbox", "Method").options if "TIM" in name]
