import pytest

import tastemaker as tm

ROWS = "".join(f"{row % 50},{row % 7},plain text\n" for row in range(1000))


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('1,2,"12 inch\n', "line 1002, opens a quote"),
        ('1,2,"a\n3,4,swallowed\n1,2,"b\n', "line 1002, opens a quote"),
        ('1,2,"12 inch\n' + ROWS * 2500, "line 1002, opens a quote"),
        (f"1,2,{'x' * 40_000_000}\n", "over the limit"),
    ],
    ids=["unclosed quote", "two stray quotes", "quote in a large file", "huge line"],
)
def test_a_line_that_would_take_rows_with_it_stops_the_run(tmp_path, line, message):
    (tmp_path / "events.csv").write_text(f"user_id,item_id,note\n{ROWS}{line}{ROWS}")
    with pytest.raises(tm.UserError, match=message):
        tm.train(tmp_path / "events.csv", "popular")


def test_a_quoted_line_break_and_an_inch_mark_are_ordinary(tmp_path):
    (tmp_path / "events.csv").write_text(
        f'user_id,item_id,note\n{ROWS}1,2,"two\nlines"\n1,3,12" record\n{ROWS}'
    )
    assert tm.train(tmp_path / "events.csv", "popular").data.rows.kept == 2002
