"""A workbook's sheet as CSV, so that titles, blanks and spellings are handled in one place."""

from pathlib import Path

from tastemaker.data.settings import Location
from tastemaker.data.workspace import first_line
from tastemaker.errors import UserError, did_you_mean


def write_sheet(path: str, name: str, location: Location, section: str, target: Path) -> None:
    """The sheet that `table` names, or else the longest one."""
    import fastexcel
    import pyarrow.csv

    try:
        book = fastexcel.read_excel(Path(path).read_bytes())
        if location.table and location.table not in book.sheet_names:
            hint = did_you_mean(location.table, book.sheet_names)
            raise UserError(f"{name} has no sheet '{location.table}' ({section}.table). {hint}")
        titles = [location.table] if location.table else book.sheet_names
        sheets = [book.load_sheet(title, header_row=None, dtypes="string") for title in titles]
        cells = max(sheets, key=lambda sheet: (sheet.visible == "visible", sheet.height)).to_arrow()
    except fastexcel.FastExcelError as error:
        raise UserError(f"{name} cannot be read as a workbook: {first_line(error)}") from None
    pyarrow.csv.write_csv(cells, target, pyarrow.csv.WriteOptions(include_header=False))
