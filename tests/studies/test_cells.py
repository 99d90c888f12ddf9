"""Signs and decimal marks in the cells of a text file."""

import pytest

import studies


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "cp1252"])
@pytest.mark.parametrize("name", ["S&P – “x”", "µ±€", "½", "naïve™"])
def test_signs_in_a_short_file_are_decoded_rightly(tmp_path, name, encoding):
    (tmp_path / "a").write_text(f"method,test_loss\n{name},1\n", encoding)
    assert studies.load(tmp_path / "a")["method"][0] == name


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234", "0,987"], [1.234, 0.987]),
        (["1.234", "0.987"], [1.234, 0.987]),
        (["1.234", "2.345"], [1.234, 2.345]),
        (["1,234", "987.5"], [1234, 987.5]),
        (["1.234", "1.987,5"], [1234, 1987.5]),
        (["1,234", "2,345"], None),
        (["1,234", "0,5", "0.5"], None),
    ],
)
def test_a_column_has_one_decimal_mark(load, cells, values):
    text = "seed;test_loss\n" + "".join(f"{seed};{cell}\n" for seed, cell in enumerate(cells))
    if values:
        assert list(load(text)["test_loss"]) == values
    else:
        with pytest.raises(studies.InputError, match=r"line 2: test_loss is '1,234'\. Its mark"):
            load(text)


def test_another_column_settles_a_mark_only_where_they_agree(load):
    header = "seed;hp.kappa;test_accuracy;test_loss\n"
    table = load(header + "0;1,125;0,5;1,234\n")
    assert (table["hp.kappa"][0], table["test_loss"][0]) == (1.125, 1.234)
    with pytest.raises(studies.InputError, match="decimal mark"):
        load(header + "0;1;0,5;1.234\n")
