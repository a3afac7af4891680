from bide.batch.views.specs import legend


def meanings(*labels):
    return [
        (term.text, meaning.text) for part in [*legend(labels)][1:] for term, meaning in part.rows
    ]


def test_each_term_is_explained_once_with_disciplines_first():
    found = meanings("easy", "easy:saf,starve=2d", "dc:saf", "easy,starve=1d,backfill=sjf")
    assert [term for term, _ in found] == ["easy", "dc", "saf", "starve", "backfill", "sjf"]
    assert dict(found)["saf"] == "Smallest jobs first, by CPUs × time limit."


def test_an_order_that_the_spec_does_not_name_is_not_explained():
    assert [term for term, _ in meanings("slurm", "strict")] == ["slurm", "strict"]


def test_a_model_has_no_legend():
    assert [*legend(["runs/my.safetensors", "inspector(easy:sjf)"])] == []
