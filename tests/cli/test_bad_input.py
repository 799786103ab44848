"""Each mistake gets status 2 and one message, before anything is written."""

import http.server
import os
import subprocess
import sys
import threading

import pytest

from tests import helpers

PRETRAIN = "pretrain --output={out} --data={sample}/records"
FINETUNE = "finetune --output={out} --model={model}"


@pytest.mark.parametrize(
    ("line", "phrases"),
    [
        ("pretrian", ["'pretrain'"]),
        ("pretrain --output={out}", ["--data is required"]),
        (PRETRAIN + " --encoder=origin --stpes=3", ["--stpes", "'steps'"]),
        (PRETRAIN + " --encoder=origin --steps=many", ["--steps", "whole number"]),
        (PRETRAIN + " --encoder=origin --batch_size=0", ["--batch_size", "at least 1"]),
        (PRETRAIN + " --encoder=origin stray", ["'stray'"]),
        (PRETRAIN + " --encoder=origin --strategy=mirrored --batch_size=7", ["multiple of 2"]),
        (PRETRAIN + " --encoder=origin --accumulation=5", ["multiple of 5"]),
        (PRETRAIN + " --encoder=origin --strategy=multi_worker", ["TF_CONFIG must list"]),
        (PRETRAIN + " --encoder=origin --strategy=tpu --precision=float16", ["bfloat16"]),
        (PRETRAIN + " --encoder=origin --tpu=mine", ["--strategy=tpu"]),
        (PRETRAIN, ["--model", "--encoder"]),
        (PRETRAIN + " --encoder=rnn-in", ["'rnn_in'"]),
        (PRETRAIN + " --encoder=origin --set=hiden_size=8", ["hiden_size", "'hidden_size'"]),
        (PRETRAIN + " --encoder=origin --set=linear_groups=1", ["unknown key 'linear_groups'"]),
        (PRETRAIN + " --encoder=origin --set=hidden_size=128", ["multiple of num_attention_heads"]),
        (PRETRAIN + " --encoder=origin --set=vocab_size=7", ["vocab_size=7"]),
        (PRETRAIN + " --encoder=convbert --set=num_attention_heads=3", ["even num_attention_heads"]),
        (PRETRAIN + " --model={model} --set=hidden_size=32", ["hidden_size is 16"]),
        (PRETRAIN + " --model={model} --nolower_case", ["contradicts"]),
        (PRETRAIN + " --encoder=origin --set=hidden_size=12,max_position_embeddings=8", ["length 16", "limit of 8"]),
        (PRETRAIN + " --encoder=origin --vocab={tmp}/vocab.txt", ["its vocabulary", "is not that of"]),
        (PRETRAIN + " --encoder=origin --config={tmp}/typo.yaml", ["typo.yaml", "unknown key 'step'"]),
        (PRETRAIN + " --encoder=origin --config={tmp}/twice.yaml", ["twice.yaml, line 2", "set twice"]),
        ("pretrain --output={out} --model={model} --data={tmp}/*.tfrecord", ["no file matches"]),
        ("pretrain --output={out} --model={model} --data={sample}/corpus.txt", ["not a TFRecord file"]),
        ("data --output={out} --vocab={model} --input={tmp}/nothing.txt", ["nothing.txt", "no file matches"]),
        ("data --output={out} --vocab={sample}/corpus.txt --input={sample}/corpus.txt", ["lacks [UNK]"]),
        (FINETUNE + " --train={tmp}/nothing.csv", ["nothing.csv", "no such file"]),
        (FINETUNE + " --train={sample}/train.csv --max_length=33", ["--max_length", "limit of 32"]),
        (FINETUNE + " --train={sample}/train.csv --dev={tmp}/dev.csv", ["dev.csv, line 3", "'rock'"]),
        (FINETUNE + " --train={sample}/train.csv --label_column=stars", ["stars", "1 'label'"]),
        (FINETUNE + " --task=clue/tnews", ["--data_dir"]),
        (FINETUNE + " --train={sample}/train.csv --class_weights=rock:2", ["--class_weights", "'rock'"]),
        (FINETUNE + " --train={sample}/train.csv --regression", ["train.csv, line 2", "not a number"]),
        (FINETUNE + " --train={sample}/train.csv --metric=pearson", ["--metric", "macro_f1"]),
        (FINETUNE + " --train={sample}/train.csv --dev_fraction=0 --patience=2", ["need dev rows"]),
        (FINETUNE + " --train={sample}/train.csv --multi_label --regression", ["contradicts"]),
        ("benchmark --output={out} --model={model} --suite=glue --data_dir={tmp}", ["no folder 'CoLA'", "--tasks"]),
        ("benchmark --output={out} --model={model} --suite=clue", ["--data_dir"]),
        ("benchmark --output={out} --model={model} --suite=glue --tasks=mrcp", ["'mrcp'"]),
        ("convert --output={out} --model={model} --to=hf --labels=a,b", ["--labels"]),
        ("export --output={out} --model={model} --signatures=txet", ["'text'"]),
        (FINETUNE + " --task=glue/sst2 --data_dir={tmp}", ["train.tsv", "no such file"]),
        (FINETUNE + " --task=glue/sst2 --train={sample}/train.csv", ["either"]),
        ("finetune --output={tmp}/dev.csv/x --model={model} --train={sample}/train.csv", ["dev.csv", "is a file"]),
        ("embed --model=org/name --input={sample}/dev.csv", ["hf://org/name"]),
        ("embed --model={sample} --input={sample}/dev.csv", ["not a model"]),
    ],
)
def test_refused(cli, sample, pretrained, tmp_path, line, phrases):
    (tmp_path / "vocab.txt").write_text((sample / "vocab.txt").read_text().replace("cat", "cow"))
    (tmp_path / "typo.yaml").write_text("step: 3\n")
    (tmp_path / "twice.yaml").write_text("steps: 3\nsteps: 4\n")
    (tmp_path / "dev.csv").write_text("text,label\nfig,fruit\nflint,rock\n")
    places = {"sample": sample, "model": pretrained, "tmp": tmp_path, "out": tmp_path / "out"}
    cli(*(part.format(**places) for part in line.split())).refused(*phrases)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_an_unreachable_hub(sample, tmp_path):
    class HangUp(http.server.BaseHTTPRequestHandler):
        def handle(self):
            self.connection.close()

    with http.server.HTTPServer(("127.0.0.1", 0), HangUp) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        env = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(tmp_path)}
        del env["TF_CPP_MIN_LOG_LEVEL"]
        line = [sys.executable, "-m", "bert_zoo", "embed", "--model=hf://a/b", f"--input={sample}/dev.csv"]
        done = subprocess.run(line, env=env, capture_output=True, text=True, check=False)
        hub.shutdown()
    helpers.Result(done.returncode, done.stdout, done.stderr).refused("hf://a/b", "hub")
    assert len(done.stderr.splitlines()) == 1
