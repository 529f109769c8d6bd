"""Users' text in the terminal and in Markdown."""

import html
import re
from dataclasses import replace
from io import BytesIO, StringIO, TextIOWrapper

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from report.made_results import comparison, elimination, hostile_study, study, wide_study
from rich.cells import cell_len
from rich.console import Console

from featimp_mlflow.report.markdown import description
from featimp_mlflow.report.terminal import plain_text, show


@pytest.mark.parametrize("width", [36, 60, 80])
def test_the_terminal_fits_its_width_and_loses_no_number(width):
    for result in (elimination(), comparison(), hostile_study()):
        console = Console(file=StringIO(), width=width)
        show(result, console)
        text = console.file.getvalue()
        assert max(map(cell_len, text.splitlines())) <= width
    assert "+0.0077 to +0.0117" in text
    assert "inconclusive" in text


def test_markup_and_control_characters_are_inert_in_the_terminal():
    text = plain_text(hostile_study())
    assert "\x1b" not in text
    assert "[/bold]" in text and r"\x1b[31mred\nline" in text


def test_an_ascii_stream_takes_any_name():
    stream = TextIOWrapper(BytesIO(), encoding="ascii")
    show(hostile_study(), Console(file=stream, width=100))
    stream.seek(0)
    assert r"\u5ba2" in stream.read()


@given(st.text("ab1 _*`[]()<>&|~#$!\\:/.-+=;", min_size=1, max_size=12).filter(lambda n: n == n.strip()))
@example("<b>x</b>")
@example("![a](//b)")
@example("_a_b_ *c*")
def test_a_name_renders_as_itself_in_markdown(name):
    markup = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(description(study([name])))
    assert html.unescape(re.search(r"<td[^>]*>(.*?)</td>", markup)[1]) == name
    assert not re.search(r"<(a|b|em|img|code|s)\b", markup)


def test_a_plain_name_stays_searchable_in_markdown():
    assert "| feature_0 | +0.00970 | +0.00770 to +0.01170 | important |" in description(wide_study(12))


def test_the_description_fits_whatever_the_names():
    names = [f"{number}{'<' * 300}" for number in range(40)]
    result = replace(study(names, target=names[0], gain=-1), missing=names, failures=[(n, n) for n in names])
    assert len(description(result)) < 4500
    assert description(result).startswith("**This study is unfinished")
