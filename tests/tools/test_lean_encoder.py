"""The lean encoder that trains SetFit learns what the whole one does."""

import copy

import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
lean_encoder = pytest.importorskip("tools.studies.two_files.lean_encoder")

_PAD = 1


def _small(family):
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    config = transformers.AutoConfig.for_model(family, vocab_size=200, initializer_range=0.3, **sizes)
    return transformers.AutoModel.from_config(config).double().eval()


def _train(model, token_ids):
    is_token = token_ids != _PAD
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(2):
        optimizer.zero_grad()
        states = model(input_ids=token_ids, attention_mask=is_token.long()).last_hidden_state
        states[is_token][:, :4].sin().sum().backward()
        optimizer.step()


@pytest.mark.parametrize("family", ["mpnet", "xlm-roberta"])
def test_packed_steps_give_the_weights_of_padded_ones(family):
    start = _small(family)
    lengths = torch.tensor([8, 12, 8, 2, 7, 8])
    token_ids = torch.randint(5, 200, (6, 12)).masked_fill(torch.arange(12) >= lengths[:, None], _PAD)
    whole, lean = copy.deepcopy(start), copy.deepcopy(start)

    _train(whole, token_ids)
    with lean_encoder.training_on(lean, token_ids.flatten().tolist()):
        _train(lean, token_ids)

    torch.testing.assert_close(lean.state_dict(), whole.state_dict(), atol=1e-5, rtol=1e-4)
    assert not torch.allclose(lean.get_input_embeddings().weight, start.get_input_embeddings().weight, atol=1e-2)


def test_dropout_has_the_rate_and_the_scale_of_torchs_own():
    dropout, ones = torch.nn.Dropout(0.1), torch.ones(200_000)
    own = dropout(ones)

    with lean_encoder.training_on(_small("mpnet"), [_PAD]):
        first, second = dropout(ones), dropout(ones)

    torch.testing.assert_close(first.unique(), own.unique())
    assert first.mean().item() == pytest.approx(1, abs=0.003)
    assert not torch.equal(first, second)
