import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from innerworks.compgen.data.corpus import pairs
from innerworks.compgen.seq2seq.batches import Sentences
from innerworks.compgen.seq2seq.decoding import exact_match, greedy, predict, translate
from innerworks.compgen.seq2seq.model import (
    END,
    PAD,
    START,
    UNKNOWN,
    Architecture,
    Transformer,
    Vocabulary,
    sinusoids,
)
from innerworks.compgen.seq2seq.training import new_model
from innerworks.core.errors import InputError
from innerworks.core.fingerprint import fingerprint
from innerworks.probing.noise import Noise

CPU = torch.device("cpu")


def stock_twin(model):
    shape = model.shape
    stock = nn.Transformer(
        shape.width, shape.heads, shape.layers, shape.layers, shape.feed_forward, 0.0, batch_first=True
    )
    for ours, theirs in zip(
        [*model.encoder, *model.decoder], [*stock.encoder.layers, *stock.decoder.layers], strict=True
    ):
        for name, twin in (("attention", "self_attn"), ("cross_attention", "multihead_attn")):
            if name in ours:
                own, twin = ours[name], getattr(theirs, twin)
                twin.in_proj_weight.data = torch.cat([own.query.weight, own.key.weight, own.value.weight])
                twin.in_proj_bias.data = torch.cat([own.query.bias, own.key.bias, own.value.bias])
                twin.out_proj.load_state_dict(own.out.state_dict())
        theirs.linear1, theirs.linear2 = ours["feed_forward"].up, ours["feed_forward"].down
        for number, sublayer in enumerate(ours.values(), 1):
            setattr(theirs, f"norm{number}", sublayer.norm)
    stock.encoder.norm, stock.decoder.norm = model.encoder_norm, model.decoder_norm
    return stock


def stock_logits(model, source, prefix):
    source_places, prefix_places = (
        sinusoids(0, x.shape[1], model.shape.width, CPU) for x in (source, prefix)
    )
    hidden = stock_twin(model)(
        model.source_embedding(source) + source_places,
        model.target_embedding(prefix) + prefix_places,
        tgt_mask=torch.ones(prefix.shape[1], prefix.shape[1], dtype=torch.bool).triu(1),
        src_key_padding_mask=source == PAD,
        memory_key_padding_mask=source == PAD,
    )
    return model.output(hidden)


@pytest.mark.parametrize("length", [5, 20])  # attention is laid out differently under 16 keys
def test_logits_and_gradients_equal_those_of_the_stock_transformer(trained, length):
    generator = torch.Generator().manual_seed(0)
    source, prefix = torch.randint(4, 10, (2, 3, length), generator=generator)
    source[1, 3:] = PAD
    ours, theirs = trained(source, prefix), stock_logits(trained, source, prefix)
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    gradients = [
        torch.autograd.grad(x.square().mean(), trained.source_embedding.weight) for x in (ours, theirs)
    ]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-3)


def test_with_marks_the_logits_equal_those_of_the_stock_transformer_on_marked_sources():
    sentences = [("b", "B"), ("a b a", "A B")]
    model = new_model(sentences, Architecture(2, 2, 8, 8, embedding_init="xavier", source_marks=True))
    (batch,) = Sentences(model, sentences).by_length(2)
    a, b, tag = 4, 5, 6
    source = torch.tensor([[START, b, tag, END, PAD, PAD], [START, a, b, a, tag, END]])
    torch.testing.assert_close(model(batch.source, batch.prefix), stock_logits(model, source, batch.prefix))


def test_positions_follow_the_formula():
    angle = 7 / 10_000 ** (4 / 16)
    assert sinusoids(5, 3, 16, CPU)[2, 4:6].tolist() == pytest.approx(
        [np.sin(angle), np.cos(angle)], abs=1e-6
    )


def test_padding_changes_nothing(trained, reversals):
    (batch,) = Sentences(trained, reversals[:9]).by_length(9)
    together = trained(batch.source, batch.prefix)
    for logits, row in zip(together, batch.rows, strict=True):
        (alone,) = Sentences(trained, [reversals[row]]).by_length(1)
        expected = trained(alone.source, alone.prefix)[0]
        torch.testing.assert_close(logits[: len(expected)], expected, atol=1e-4, rtol=1e-4)


def test_cached_decoding_equals_recomputing_every_step(trained, reversals):
    (batch,) = Sentences(trained, reversals[:40]).by_length(40)
    prefix = torch.full((40, 1), START)
    for _ in range(8):
        prefix = torch.cat([prefix, trained(batch.source, prefix)[:, -1:].argmax(-1)], 1)
    decode = trained.target_words.decode
    assert list(map(decode, greedy(trained, batch.source, 8).tolist())) == list(
        map(decode, prefix[:, 1:].tolist())
    )


def test_exact_match_is_that_of_greedy_decoding(trained, reversals):
    pairs = reversals[:200] + [(source, target[:-1]) for source, target in reversals[:20]]
    decoded, matches = translate(trained, [source for source, _ in pairs], 15), exact_match(trained, pairs)
    assert 0.3 < matches.mean() < 1
    assert matches.tolist() == [output == target for output, (_, target) in zip(decoded, pairs, strict=True)]
    assert predict(trained, pairs, matches) == decoded


def test_guessing_unknown_for_an_unknown_word_is_no_match(untrained, monkeypatch):
    logits = nn.functional.one_hot(torch.tensor([[UNKNOWN, END]]), 10).float()
    monkeypatch.setattr(untrained, "forward", lambda source, prefix: logits)
    assert exact_match(untrained, [(("a",), ("new",))]).tolist() == [False]


def test_a_string_is_read_as_words_and_unknown_words_are_named(corpus, caplog):
    sentences = pairs(corpus["train"][:6], "sp")
    as_text = [(" ".join(source), " ".join(target)) for source, target in sentences]
    model = new_model(as_text, Architecture(1, 2, 16, 16))
    assert model.source_words.words == new_model(sentences, model.shape).source_words.words
    assert fingerprint(Sentences(model, as_text).facts) == fingerprint(Sentences(model, sentences).facts)
    expected = translate(model, [source for source, _ in sentences], 5)
    assert translate(model, [source for source, _ in as_text], 5) == expected
    assert translate(model, as_text[0][0], 5) == expected[:1]
    assert not caplog.text
    translate(model, [f"{as_text[0][0]} wug slept."], 1)
    assert "never saw 'wug', 'slept.'" in caplog.text
    with pytest.raises(InputError, match="index 1 has no words"):
        translate(model, [as_text[0][0], " "])


@given(st.lists(st.tuples(*[st.integers(1, 9) | st.integers(1, 1024)] * 2), min_size=1), st.integers(1, 64))
def test_long_sentences_go_in_small_batches_and_come_out_whole(lengths, size):
    pairs = [(("a",) * source, ("b",) * target) for source, target in lengths]
    batches = Sentences(new_model(pairs, Architecture(1, 1, 2, 2)), pairs).by_length(size)
    assert sorted(row for batch in batches for row in batch.rows) == list(range(len(pairs)))
    for batch in batches:
        longest = max(batch.source.shape[1], batch.prefix.shape[1])
        assert len(batch.rows) == 1 or len(batch.rows) * longest**2 <= size * 128**2
        found = zip(
            (batch.source != PAD).sum(1).tolist(), (batch.target > UNKNOWN).sum(1).tolist(), strict=True
        )
        assert list(found) == [lengths[row] for row in batch.rows]


def test_decoding_stops_at_the_limit(untrained):
    untrained.output.bias.data[5] = 100
    assert translate(untrained, [("a", "never seen")], limit=4) == [("B",) * 4]


@given(st.lists(st.sampled_from(["<pad>", "</s>", "<unk>", "a", "猫", "1"]), max_size=8))
def test_a_vocabulary_gives_back_its_words_even_those_spelled_like_marks(words):
    vocabulary = Vocabulary.of([words])
    assert vocabulary.decode([*vocabulary.encode(words), END, 0]) == tuple(words)


def test_a_saved_model_loads_unchanged_and_a_cut_file_is_named(trained, tmp_path):
    trained.save(path := tmp_path / "model.safetensors")
    loaded = Transformer.load(path)
    assert loaded.target_words.words == trained.target_words.words
    torch.testing.assert_close(loaded.state_dict(), trained.state_dict(), atol=0, rtol=0)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="model.safetensors is damaged"):
        Transformer.load(path)


def test_dropout_drops_its_share_keeps_the_mean_and_depends_on_its_key():
    ones = torch.ones(333, 301)
    dropped = Noise(CPU, 1, 2, dropout=0.1).dropout(ones)
    assert (dropped == 0).float().mean() == pytest.approx(0.1, abs=0.004)
    assert dropped.mean() == pytest.approx(1, abs=0.005)
    assert dropped.equal(Noise(CPU, 1, 2, dropout=0.1).dropout(ones))
    assert not dropped.equal(Noise(CPU, 1, 2, 0, dropout=0.1).dropout(ones))


@given(st.lists(st.integers(1, 70), min_size=1, max_size=60), st.integers(1, 9), st.integers(1, 3))
def test_an_epoch_shows_the_workers_every_sentence_once_and_whole(lengths, size, workers):
    pairs = [(("a",) * length, ("b",) * (71 - length)) for length in lengths]
    sentences = Sentences(new_model(pairs, Architecture(1, 1, 2, 2)), pairs)
    seen = []
    for rank in range(workers):
        batches = sentences.shuffled(size, seed=0, rank=rank, workers=workers)
        for batch in (next(batches) for _ in range(0, len(pairs), size)):
            assert (batch.source != PAD).sum(1).tolist() == [lengths[row] for row in batch.rows]
            assert (batch.expected == END).sum() == len(batch.rows)
            seen += batch.rows.tolist()
    assert sorted(seen) == list(range(len(pairs)))
