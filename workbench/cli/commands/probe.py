"""`workbench probe`."""

from pathlib import Path

from workbench.cli.flags import DeviceFlag
from workbench.studies import probe as probing
from workbench.views.export import write_csv


def probe(*, device: DeviceFlag = None, csv: Path | None = None) -> None:
    """Measure what the driver really does, beside what GLES 3.1 promises.

    Parameters
    ----------
    csv
        Also write the table to this file.
    """
    table = probing.probe(device)
    for topic, findings in table.groupby("topic", sort=False):
        print(topic)
        for name, value, promise in zip(findings["property"], findings["value"], findings["promise"], strict=True):
            print(f"  {name:30}{value:28}{f'  GLES: {promise}' if promise else ''}".rstrip())
    if csv:
        write_csv(table, csv)
