import gc
import json
import os
import random
from pathlib import Path

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ["NO_GCE_CHECK"] = "true"  # nothing may probe a cloud metadata host
os.environ["CUDA_VISIBLE_DEVICES"] = ""  # exact repeats and tolerances are those of the CPU
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0")  # tiny models run too briefly to repay more
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")  # the tests themselves run side by side
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import huggingface_hub.constants
import hypothesis
import keras
import pytest
import tensorflow as tf
import tokenizers

import bert_zoo
from bert_zoo.tokenization.bpe import BytePair
from bert_zoo.tokenization.wordpiece import WordPiece
from tests import helpers

tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
hypothesis.settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    for marker, variable in (("slow", "BERT_ZOO_TEST_SLOW"), ("exhaustive", "BERT_ZOO_TEST_EXHAUSTIVE")):
        if item.get_closest_marker(marker) and not os.environ.get(variable):
            pytest.skip(f"{variable} is not set")
    random.seed(0)  # Keras draws the seed of every unseeded initializer and dropout layer from here


def pytest_collection_finish():
    """Most of the tests' time goes on tracing graphs, which these make quicker."""
    tf.debugging.disable_traceback_filtering()
    keras.config.disable_traceback_filtering()
    gc.freeze()
    gc.set_threshold(50_000)


@pytest.fixture(scope="session", autouse=True)
def _own_vector_cache(tmp_path_factory):
    os.environ["HF_ASSETS_CACHE"] = huggingface_hub.constants.HF_ASSETS_CACHE = str(tmp_path_factory.mktemp("assets"))


@pytest.fixture(scope="session")
def real():
    """The folder of real data and reference outputs; docs/development.md gives its layout."""
    if not os.environ.get("BERT_ZOO_TEST_DATA"):
        pytest.skip("BERT_ZOO_TEST_DATA is not set")
    return Path(os.environ["BERT_ZOO_TEST_DATA"])


@pytest.fixture(scope="session")
def reference(real):
    return real / "reference" / "google-bert"


@pytest.fixture(scope="session")
def hub():
    if not os.environ.get("BERT_ZOO_TEST_HUB"):
        pytest.skip("BERT_ZOO_TEST_HUB is not set")


@pytest.fixture(scope="session")
def transformers():
    pytest.importorskip("torch")
    return pytest.importorskip("transformers")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """A folder with corpus.txt, vocab.txt, records/, train.csv, dev.csv, more_dev.csv and pairs.csv."""
    folder = tmp_path_factory.mktemp("sample")
    helpers.write_sample(folder)
    bert_zoo.data(input=folder / "corpus.txt", vocab=folder / "vocab.txt", max_length=16, output=folder / "records")
    return folder


@pytest.fixture(scope="session")
def byte_pair():
    peer = tokenizers.ByteLevelBPETokenizer()
    text = ["aaaa aaa aaaaaaa as sas it's we'll  \n\n\n   猫猫 ßß 😀 ६६ ... ## \x00\x00"] * 5
    peer.train_from_iterator(text, 400, special_tokens=list(BytePair.SPECIAL.values()), show_progress=False)
    model = json.loads(peer.to_str())["model"]
    return BytePair(model["vocab"], model["merges"], ""), peer


@pytest.fixture(scope="session")
def words(sample):
    return WordPiece.read(sample / "vocab.txt", True)


@pytest.fixture(scope="session")
def pool(sample):
    rows = (sample / "corpus.txt").read_text().replace("\n\n", "\n").splitlines()
    (sample / "pool.txt").write_text("\n".join(rows[:50]) + "\n")
    return sample / "pool.txt"


@pytest.fixture(scope="session")
def jobs(sample, pool, words):
    """A short run of each kind, on a one-block model: its package, its command and its flags."""
    model = helpers.random_model(sample / "one_block", words, "pretrained", num_hidden_layers=1)
    shared = {"model": model, "batch_size": 8, "learning_rate": 2e-3, "steps": 6, "log_steps": 1}
    prompt = {"template": "{text} it is {mask}.", "label_words": {"fruit": "fig", "动物": "cat"}, "threshold": 0.52}
    small = {"batch_size": 3, "mu": 3}
    train = {"train": sample / "train.csv"}
    return {
        "pretrain": ("bert_zoo", "pretrain", shared | {"data": sample / "records", "masked_lm_prob": 0.3}),
        "finetune": ("bert_zoo", "finetune", shared | train | {"batch_size": 7, "class_weights": {"fruit": 3}}),
        "sflm": ("sflm_tf", "train", shared | train | prompt | {"unlabeled": pool, "calibrate": False} | small),
    }


@pytest.fixture(scope="session")
def pretrained(sample):
    output = sample / "pretrained"
    bert_zoo.pretrain(data=sample / "records", encoder="origin", set=helpers.TINY, steps=4, output=output)
    return output


@pytest.fixture(scope="session")
def classifier(sample, pretrained):
    output = sample / "classifier"
    bert_zoo.finetune(
        model=pretrained,
        train=sample / "train.csv",
        epochs=20,
        dev_fraction=0,
        batch_size=16,
        learning_rate=1e-3,
        output=output,
    )
    return output


@pytest.fixture
def sflm(capsys):
    """Runs `sflm` in this process."""
    from sflm_tf.cli import main

    return lambda *arguments, **flags: helpers.run_main(main, capsys, arguments, flags)


@pytest.fixture
def cli(capsys):
    """Runs `bert-zoo` in this process, and returns its status, output and errors."""
    from bert_zoo.cli.commands import main

    return lambda *arguments, **flags: helpers.run_main(main, capsys, arguments, flags)
