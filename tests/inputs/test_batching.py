import pytest

from bert_zoo.formatting import batching, template
from bert_zoo.formatting.template import Formatter, Piece
from bert_zoo.inputs.examples import Example


@pytest.mark.parametrize("is_prompt", [False, True])
@pytest.mark.parametrize(("text", "share"), [("อาหารดีมาก", "100.00%"), ("fig อาหาร fig fig", "25.00%")])
def test_the_unknown_share_counts_only_the_text_s_own_tokens(words, capsys, is_prompt, text, share):
    pieces = template.plain_template(pair=False)
    if is_prompt:
        literal = Piece("literal", ids=tuple(words(["cat cat"]).to_list()[0]))
        pieces = (*pieces[:-1], literal, Piece("mask"), pieces[-1])
    batching.encode(Formatter(words, pieces, 16), [Example((text,))], "x.csv")
    log = capsys.readouterr().err
    assert f"warning: x.csv: 0 of 1 rows cut to 16 tokens; {share} of tokens unknown" in log
    assert "vocab --extend" in log
    assert "--max_length" not in log


def test_cut_rows_have_a_remedy_and_rows_that_fit_no_warning(words, capsys):
    formatter = Formatter(words, template.plain_template(pair=False), 5)
    batching.encode(formatter, [Example(("fig",))], "x.csv")
    assert "warning" not in capsys.readouterr().err
    batching.encode(formatter, [Example(("fig " * 9,)), Example(("fig",))], "x.csv")
    assert "1 of 2 rows cut to 5 tokens; 0.00% of tokens unknown. To keep more" in capsys.readouterr().err
