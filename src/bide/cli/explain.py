from bide.batch.facts import identity
from bide.cli import options, terminal
from bide.report import tables
from bide.report.charts import check_chart_path
from bide.report.text import plain
from bide.studies.explain import require_model, run_explanation
from bide.studies.trial import Trial


def command(
    model: str,
    log: options.Log,
    /,
    *,
    out: str | None = None,
    jobs: options.Selection = options.WHOLE_LOG,
    windows: options.Windows = None,
    plugin: options.Plugins = None,
    seed: options.Seed = 0,
    json: options.Json = False,
) -> None:
    """What a model has learned: which decisions it rejects on a log.

    Parameters
    ----------
    model
        A file from bide train.
    out
        Draw the learning curve and each feature's distribution, as .png or .svg.
    """
    options.load_plugins(plugin)
    opened, settings = require_model(model), jobs.settings(seed, windows)
    if out is not None:
        options.require_other_file(out, log, jobs.downtime, model, *(plugin or ()))
        check_chart_path(out)
    with terminal.progress() as progress:
        trial = Trial(jobs.read(log, progress), windows, seed)
        found = run_explanation(trial, opened, out, progress)
    workload, rate = identity(trial.workload), found.rejections / found.decisions
    if json:
        terminal.show_json(
            settings=settings,
            workload=workload,
            model=model,
            base=opened.base,
            decisions=found.decisions,
            rejection_rate=rate,
            features=found.features.drop("rejection_rate").to_dicts(),
            curve=opened.curve.to_dicts(),
        )
        return
    where = f"{trial.windows[0]:,} windows" if trial.windows else "one run"
    terminal.show(
        [
            *tables.heading(workload),
            plain(f"{model} inspects {opened.base}"),
            plain(f"In {where} it rejected {rate:.1%} of {found.decisions:,} decisions."),
            "",
            tables.feature_contrasts(found.features),
            "",
            plain("Add --out FILE.png or FILE.svg for charts." if out is None else f"Wrote {out}"),
        ]
    )
