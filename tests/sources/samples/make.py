"""Writes the samples again, with LibreOffice's `soffice` on the PATH. The tests only read them."""

import json
import subprocess
import tempfile
from datetime import date, datetime
from pathlib import Path

import xlsxwriter

HERE = Path(__file__).parent


def accounts(path):
    """A workbook as someone keeps it: a title, merged cells, a hidden row, formulas, totals and other sheets."""
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Read me").write_column(0, 0, ["Kept by the sales desk.", "Amounts are in euros."])
        sheet, day = book.add_worksheet("Accounts"), book.add_format({"num_format": "dd/mm/yyyy"})
        sheet.merge_range("B1:J1", "Accounts, spring 2026")
        for column, name in zip("BCDEIJK", ["Region", "ID", "Name", "Renews", "Value", "Share", "Paid"], strict=True):
            sheet.merge_range(f"{column}3:{column}4", name)
        sheet.merge_range("F3:G3", "Seats")
        sheet.write_row("F4", ["Bought", "Used"])
        sheet.merge_range("H3:H4", "Price")
        sheet.merge_range("B5:B6", "North")
        sheet.write("B8", "South")
        rows = {
            5: (7, "Café Łódź", date(2026, 2, 1), 10, 4, 1.234, "=G5/F5", True),
            6: (8, "Two\nlines", datetime(2026, 3, 4, 9, 30), 3, 3, 0.1, "=NA()", False),
            8: (12, "=1+1", date(2026, 12, 31), 1, 0, 1200.5, "=G8/F8", True),
        }
        for row, (key, name, renews, bought, used, price, share, paid) in rows.items():
            sheet.write(f"C{row}", key, book.add_format({"num_format": "000"}))
            sheet.write_string(f"D{row}", name)
            sheet.write_datetime(f"E{row}", renews, day)
            sheet.write_row(f"F{row}", [bought, used, price])
            sheet.write_formula(f"I{row}", f"=F{row}*H{row}", book.add_format({"num_format": "#,##0.00 €"}), "")
            sheet.write_formula(f"J{row}", share, book.add_format({"num_format": "0%"}), "")
            sheet.write(f"K{row}", paid)
        sheet.set_row(5, options={"hidden": True})
        sheet.write("B9", "Total")
        sheet.write_formula("I9", "=SUM(I5:I8)", None, "")
        broken = book.add_worksheet("Old")
        broken.write_row("A1", ["ID", "Value"])
        broken.write("A2", "x")
        broken.write_formula("B2", "=1/0", None, "")
        broken.hide()


def convert(source, ending, name=None, **options):
    typed = {key: {"type": "boolean" if value is True else "string", "value": value} for key, value in options.items()}
    how = f"pdf:writer_pdf_Export:{json.dumps(typed)}" if options else ending
    with tempfile.TemporaryDirectory() as out:
        subprocess.run(["soffice", "--headless", "--convert-to", how, "--outdir", out, source], check=True)
        (HERE / f"{name or source.stem}.{ending}").write_bytes(next(Path(out).iterdir()).read_bytes())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        accounts(book := Path(scratch) / "accounts.xlsx")
        for ending in ("xlsx", "xls", "ods"):
            convert(book, ending)
    convert(HERE / "policy.fodt", "docx")
    convert(HERE / "policy.fodt", "pdf")
    convert(HERE / "policy.docx", "pdf", "policy-saved-again")
    convert(HERE / "policy.fodt", "pdf", "locked", EncryptFile=True, DocumentOpenPassword="open sesame", PageRange="1")
