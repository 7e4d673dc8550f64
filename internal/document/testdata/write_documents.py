"""Writes report.docx, sales.xlsx and review.pptx to the directory in argv[1]."""

import datetime
import io
import sys
from pathlib import Path

import docx
import openpyxl
import pptx
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.comments import Comment
from openpyxl.styles import Font
from PIL import Image
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pptx.util import Inches


def create_image() -> io.BytesIO:
    stream = io.BytesIO()
    Image.new("RGB", (8, 8), "red").save(stream, "PNG")
    return stream


def write_word(path: Path) -> None:
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Confidential"
    document.add_heading("Annual report", 0)
    document.add_heading("武汉 plant", 2)
    paragraph = document.add_paragraph("Out")
    paragraph.add_run("put").bold = True
    paragraph.add_run(" was 10")
    paragraph.add_run("6").font.superscript = True
    paragraph.add_run(" t at ")
    paragraph.add_run("$90 ").font.strike = True
    price = paragraph.add_run("$75.")
    paragraph.add_run("hidden").font.hidden = True
    document.add_comment(price, "Check the price.", author="Reviewer")
    for style, text in [
        ("List Bullet", "Steel"),
        ("List Bullet", "Glass"),
        ("List Number", "Order"),
        ("List Number", "Ship"),
    ]:
        document.add_paragraph(text, style)
    table = document.add_table(3, 3)
    for row, texts in zip(table.rows, [("Region", "Q1", "Q2"), ("North", "1|2", "two\nlines"), ("", "Closed", "")]):
        for cell, text in zip(row.cells, texts):
            cell.text = text
    table.cell(1, 0).merge(table.cell(2, 0))
    table.cell(2, 1).merge(table.cell(2, 2))
    document.add_picture(create_image())
    document.save(str(path))


def write_workbook(path: Path) -> None:
    workbook = openpyxl.Workbook()
    sheet = workbook.worksheets[0]
    sheet.title = "销售"
    sheet.append(["Date", "Amount", "Share", "Code", "Paid"])
    sheet.append([datetime.date(2026, 3, 1), 1234.5, 0.125, 501, True])
    sheet.append([datetime.datetime(2026, 3, 2, 14, 30), -80, 0.1 + 0.2, "007", False])
    for reference, code in {
        "A3": "dd/mm/yyyy hh:mm",
        "B2": '"$"#,##0.00',
        "B3": "#,##0.00;(#,##0.00)",
        "C2": "0.0%",
        "D2": "00000",
    }.items():
        sheet[reference].number_format = code
    sheet["A5"], sheet["B5"] = "Total", "=SUM(B2:B3)"
    sheet["B5"].number_format = "0.00"
    sheet["B3"].comment = Comment("Refund", "Reviewer")
    sheet.row_dimensions[3].hidden = True
    rates = workbook.create_sheet("Rates")
    rates.sheet_state = "hidden"
    rates["B2"] = CellRichText("m", TextBlock(InlineFont(vertAlign="superscript"), "2"))
    rates.merge_cells("B2:C2")
    rates["AB900"] = "cancelled"
    rates["AB900"].font = Font(strike=True)
    workbook.create_sheet("Empty")
    workbook.save(path)


def write_presentation(path: Path) -> None:
    presentation = pptx.Presentation()
    slide = presentation.slides.add_slide(presentation.slide_layouts[1])
    slide.shapes.title.text = "Goals"
    body = slide.placeholders[1].text_frame
    body.text = "Grow"
    detail = body.add_paragraph()
    detail.text, detail.level = "在武汉", 1
    slide.notes_slide.notes_text_frame.text = "Mention the budget."

    slide = presentation.slides.add_slide(presentation.slide_layouts[5])
    slide.shapes.title.text = "Results"
    box = (Inches(1), Inches(2), Inches(4), Inches(2))
    table = slide.shapes.add_table(2, 2, *box).table
    for cell, text in zip(table.iter_cells(), ["Year", "Units", "2026", "40"]):
        cell.text = text
    data = CategoryChartData(number_format="0%")
    data.categories = ["East", "West"]
    data.add_series("Margin", [0.25, 0.4])
    slide.shapes.add_chart(XL_CHART_TYPE.COLUMN_CLUSTERED, *box, data)
    run = slide.shapes.add_group_shape().shapes.add_textbox(*box).text_frame.paragraphs[0].add_run()
    run.text, run.hyperlink.address = "Source", "https://example.com/data"
    presentation.save(str(path))


if __name__ == "__main__":
    output_directory = Path(sys.argv[1])
    write_word(output_directory / "report.docx")
    write_workbook(output_directory / "sales.xlsx")
    write_presentation(output_directory / "review.pptx")
