"""The benchmark's rows: for each, the work and who does it. We are always the first contender."""

import dataclasses
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools.speed.race import Contender
from tools.speed.worker import Job

_MORE_STEPS_ON_A_GPU = 25  # times as many in a round, which would otherwise be too short to time
MATRIX = 2048

# What our commands do to glibc's allocator. TensorFlow's peers get it by running the same code.
_ALLOCATOR = {"MALLOC_TRIM_THRESHOLD_": str(2**31 - 1), "MALLOC_MMAP_MAX_": "0", "MALLOC_ARENA_MAX": "1"}
_VOCABULARIES = {"en": ("bert-base-uncased", 30522), "zh": ("bert-base-chinese", 21128)}
_SMALL = "hidden_size=128,num_hidden_layers=2,num_attention_heads=2,intermediate_size=512"


@dataclasses.dataclass(frozen=True)
class Rows:
    """Makes each row's contenders, and the models and records that they need.

    Attributes:
        data: The folder that holds glue/, clue/, lm-bff/, corpus/ and vocab/.
        work: A scratch folder.
        pytorch, keras_hub, garden: The Python of each peer's environment.
        precision: What training computes in.
        on_gpu: Whether to train on the first GPU. The rows that are not about training are then left out.
    """

    data: Path
    work: Path
    pytorch: str
    keras_hub: str
    garden: str
    precision: str
    on_gpu: bool = False

    def all(self) -> dict[str, Callable[[], list[Contender]]]:
        """For each row's name, a function that makes its contenders."""
        training: dict[str, Callable[[], list[Contender]]] = {
            "sflm": self._sflm,
            "sflm_untuned": self._sflm_untuned,
            "finetune_tnews": lambda: self._finetune("clue/tnews", "clue/tnews", "zh", 15),
            "finetune_sst2": lambda: self._finetune("glue/sst2", "glue/SST-2", "en", 2),
            "finetune_distilbert": lambda: self._finetune_checkpoint("distilbert/distilbert-base-uncased"),
            "finetune_mpnet": lambda: self._finetune_checkpoint("sentence-transformers/all-mpnet-base-v2"),
            "finetune_modernbert": lambda: self._finetune_checkpoint("answerdotai/ModernBERT-base"),
            "pretrain": self._pretrain,
            "rnn_in": lambda: [self._pretraining("rnn_in"), self._pretraining("origin")._replace(name="our Origin")],
        }
        if self.on_gpu:
            return training
        return {
            "multiply": self._multiply,
            **training,
            "serve_1": lambda: self._serve(batch_size=1, steps=48),
            "serve_32": lambda: self._serve(batch_size=32, steps=3),
            "serve_1_stock": lambda: _stock(self._serve(batch_size=1, steps=48)),
            "serve_32_stock": lambda: _stock(self._serve(batch_size=32, steps=3)),
            "data": self._data,
            "data_loaded": self._data_loaded,
            "sflm_memory": self._sflm_memory,
            "predict": self._predict,
        }

    def _vocabulary(self, language: str) -> Job:
        name, size = _VOCABULARIES[language]
        return {"vocab": str(self.data / "vocab" / name / "vocab.txt"), "vocab_size": size}

    def _ours(self, work: str, steps: int, flags: dict[str, Any], **more: Any) -> Contender:
        flags = flags | {"output": str(self.work / "model")}
        if self.on_gpu:
            steps *= _MORE_STEPS_ON_A_GPU
        job = {"work": work, "steps": steps, "flags": flags, "batches": str(self.work / "batches.pickle")}
        device = {"precision": self.precision, "on_gpu": self.on_gpu}
        return Contender("ours", sys.executable, "ours", job | device | more)

    def _torch(self, job: Job) -> Contender:
        return Contender("PyTorch", self.pytorch, "pytorch", job, _ALLOCATOR)

    def _with_peers(self, ours: Contender) -> list[Contender]:
        contenders = [ours, self._torch(ours.job)]
        peers = [("KerasHub", self.keras_hub, "hub")]
        if not self.on_gpu:  # the Garden's environment has no CUDA libraries
            peers.append(("Garden", self.garden, "garden"))
        for name, python, module in peers:
            contenders.append(Contender(name, python, module, ours.job | {"xla": False}))
            contenders.append(Contender(f"{name} with XLA", python, module, ours.job | {"xla": True}))
        return contenders

    def _multiply(self) -> list[Contender]:
        job = {"work": "multiply", "steps": 5, "size": MATRIX}
        libraries = ("ours", "xla", "numpy")
        in_our_environment = [Contender(name, sys.executable, "ours", job | {"library": name}) for name in libraries]
        return [*in_our_environment, self._torch(job)]

    def _few_shot(self, model: str, steps: int) -> Contender:
        flags = {"model": f"hf://{model}", "task": "fewshot/sst2", "data_dir": str(self.data / "lm-bff" / "SST-2")}
        flags |= {"config": "fast"}  # its threshold and its teacher are the peer's
        return self._ours("sflm", steps, flags | {"batch_size": 8, "mu": 4, "train_layers": 0, "supervised_share": 0})

    def _sflm(self) -> list[Contender]:
        ours = self._few_shot("distilbert/distilroberta-base", 2)
        return [ours, self._torch(ours.job)]

    def _sflm_untuned(self) -> list[Contender]:
        ours = self._few_shot("distilbert/distilroberta-base", 1)
        return [ours, Contender("untuned PyTorch", self.pytorch, "pytorch", ours.job | {"untuned": True})]

    def _sflm_memory(self) -> list[Contender]:
        ours = self._few_shot("FacebookAI/roberta-base", 1)
        return [ours, self._torch(ours.job), Contender("PyTorch, stock allocator", self.pytorch, "pytorch", ours.job)]

    def _finetune(self, task: str, folder: str, language: str, classes: int) -> list[Contender]:
        sizes = self._vocabulary(language)
        flags = {"encoder": "origin", "vocab": sizes["vocab"], "task": task, "data_dir": str(self.data / folder)}
        return self._with_peers(self._ours("finetune", 3, flags, classes=classes, **sizes))

    def _finetune_checkpoint(self, model: str) -> list[Contender]:
        flags = {"model": f"hf://{model}", "task": "glue/sst2", "data_dir": str(self.data / "glue" / "SST-2")}
        ours = self._ours("finetune", 3, flags, classes=2)
        return [ours, self._torch(ours.job | {"checkpoint": model})]

    def _pretraining(self, encoder: str) -> Contender:
        sizes, text = self._vocabulary("zh"), self.data / "corpus" / "zh" / "*.txt"
        records = self._made("records", "data", input=text, vocab=sizes["vocab"], max_length=64)
        return self._ours("pretrain", 2, {"encoder": encoder, "data": records}, **sizes)

    def _pretrain(self) -> list[Contender]:
        return self._with_peers(self._pretraining("origin"))

    def _classifier(self, name: str, **flags: Any) -> str:
        rows = self.work / "two.csv"
        rows.write_text("text,label\ngood,1\nbad,0\n")
        return self._made(
            name, "finetune", encoder="origin", vocab=self._vocabulary("en")["vocab"], train=rows, **flags
        )

    def _serve(self, batch_size: int, steps: int) -> list[Contender]:
        export = self._made("export", "export", model=self._classifier("classifier"))
        lines = (self.data / "glue" / "SST-2" / "dev.tsv").read_text().splitlines()[1 : 1 + batch_size * steps]
        job = {"work": "serve", "steps": steps, "batch_size": batch_size, "export": f"{export}/1", "classes": 2}
        job |= {"texts": [line.split("\t")[0] for line in lines], "precision": "float32", **self._vocabulary("en")}
        return self._with_peers(Contender("ours", sys.executable, "ours", job))

    def _data(self) -> list[Contender]:
        text, vocab = self.data / "corpus" / "en", self._vocabulary("en")["vocab"]
        ours = _line("data", input=text / "*.txt", vocab=vocab, output=self.work / "shards", overwrite=True)
        plain = [sys.executable, "-m", "tools.speed.plain_data", f"--input_file={text}/*.txt", f"--vocab_file={vocab}"]
        plain += [f"--output_file={self.work / 'plain.tfrecord'}", "--dupe_factor=1"]
        return [_command("ours", ours), _command("plain Python", plain)]

    def _data_loaded(self) -> list[Contender]:
        contenders = []
        for contender in self._data():
            arguments = contender.job["line"][3:]  # what follows `python -m MODULE`
            job = {"work": "data", "steps": 1, "arguments": arguments, "plain": contender.name != "ours"}
            contenders.append(contender._replace(job=job))
        return contenders

    def _predict(self) -> list[Contender]:
        row = self.work / "row.txt"
        row.write_text("a fine film\n")
        ours = _line("predict", model=self._classifier("small", set=_SMALL), input=row)
        return [_command("ours", ours), _command("import tensorflow", [sys.executable, "-c", "import tensorflow"])]

    def _made(self, name: str, command: str, **flags: Any) -> str:
        """The output of one of our commands, which runs only the first time that it is asked for."""
        output = self.work / name
        if not output.exists():
            subprocess.run(_line(command, **flags, output=output), check=True, capture_output=True)
        return str(output)


def _stock(contenders: list[Contender]) -> list[Contender]:
    """The peers on TensorFlow's graph, with its stock settings as we have. Any MALLOC_ variable keeps ours off."""
    stock = {"TF_ENABLE_ONEDNN_OPTS": "0", "MALLOC_PERTURB_": "0"}
    ours, *peers = contenders
    return [ours, *(peer._replace(environment=stock) for peer in peers if peer.job.get("xla") is False)]


def _line(command: str, **flags: Any) -> list[str]:
    return [sys.executable, "-m", "bert_zoo", command, *(f"--{name}={value}" for name, value in flags.items())]


def _command(name: str, line: list[str]) -> Contender:
    return Contender(name, sys.executable, "ours", {"work": "command", "steps": 1, "line": line})
