"""A new log format is one module, like the first half of this file, and one entry in FORMATS."""

import gzip

import pytest

import bide
from bide.batch.workload.formats import files
from bide.batch.workload.formats.collector import LogFormat
from bide.io.tables.cells import LINE, Cells
from tests.batch.workload.formats.sites import listing
from tests.helpers import swf_row

FIELDS = ("job_id", "submit", "run", "request", "procs")


def _open(file, columns):
    return file.blocks if file.lines and file.lines[0].startswith("job ") else None


def _read(contents, collector):
    for name, blocks in contents:
        for block in blocks:
            rows = [
                {LINE: number} | dict(zip(FIELDS, line.split()[1:], strict=True))
                for number, line in enumerate(block.text.split("\n"), block.first_line)
            ]
            collector.add_fields(Cells.from_rows(name, rows), accounting=False)


TOY = LogFormat("toy", _open, _read)
LOG = "job 8 2024-03-02T00:00:00 1:30 1h 4\njob 7 2024-03-01T12:00:00 10 60 2\n"


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    monkeypatch.setattr(files, "FORMATS", [*files.FORMATS[:-1], TOY, files.FORMATS[-1]])


def test_a_new_format_gets_decoding_parsing_and_cleaning_for_free(read_text):
    log = read_text(gzip.compress(LOG.encode("utf-16")))
    assert log.jobs.select(FIELDS).rows() == [
        (7, 1_709_294_400, 10, 60, 2),
        (8, 1_709_337_600, 90, 3600, 4),
    ]
    with pytest.raises(bide.InputError, match="line 2: run is 'ten'"):
        read_text(LOG.replace(" 10 ", " ten "))
    with pytest.raises(bide.InputError, match=r"not the start of a job log in .*toy"):
        read_text("Dear all,\n")


def test_formats_can_be_joined_except_for_swf(tmp_path):
    toy, sacct, swf = (tmp_path / name for name in "abc")
    for path, text in ((toy, LOG), (sacct, listing({})), (swf, swf_row())):
        path.write_text(text)
    assert bide.read([toy, sacct], procs=8).jobs["job_id"].to_list() == [1, 7, 8]
    for paths in ([toy, swf], [swf, toy]):
        with pytest.raises(bide.InputError, match="SWF files cannot be joined"):
            bide.read(paths, procs=8)


def test_slurms_configuration_is_not_taken_for_a_log(read_text):
    with pytest.raises(bide.InputError, match="configuration, and not a job log"):
        read_text("ClusterName=test\nPriorityType=priority/multifactor\n")
