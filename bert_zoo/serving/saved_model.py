"""Writes numbered SavedModels that a stock TF Serving can load."""

import typing
from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2

from bert_zoo.console import log
from bert_zoo.errors import UserError, some
from bert_zoo.fileio import files
from bert_zoo.fileio.paths import glob, locate
from bert_zoo.inference import export_card, export_folder
from bert_zoo.inference.export_card import ExportCard
from bert_zoo.inference.export_folder import BATCHING, DEFAULT, DESCRIPTION, SHARED_BATCHING, WARM_UP
from bert_zoo.inference.loaded_model import LoadedModel
from bert_zoo.layers import compat
from bert_zoo.runs import output_file
from bert_zoo.serving import provenance, rounding_check, server_batching, server_commands, signatures
from bert_zoo.settings import commands
from bert_zoo.settings.commands import ExportSettings
from bert_zoo.store import prompts
from bert_zoo.tokenization import tokenizer_files

# A stock server has TensorFlow's own ops, but for those that call Python, and those of tensorflow-text.
_PYTHON_OPS = {"PyFunc", "PyFuncStateless", "EagerPyFunc"}


def write(model: LoadedModel, settings: ExportSettings) -> Path:
    """Adds the next numbered version to `settings.output`, and returns that version's folder."""
    folder = check_output(settings)
    if not model.has_task_head:
        log.info("%s has no task head, so its export gives `embedding`.", settings.model)
    if settings.quantize and model.backbone.compute_dtype != "float32":
        raise UserError(f"--quantize={settings.quantize} does not go with --precision={model.backbone.compute_dtype}.")
    prefix, search_prompts = _prompts(model, settings)
    maker = signatures.of(
        model, settings.quantize == "int8", settings.threshold, prefix, search_prompts, settings.top_k
    )
    card, notes = _card(model, settings, maker.formatter.max_length), {}
    if settings.input is not None:
        alike = rounding_check.compare(model, maker, rounding_check.read(model, settings))
        log.info("Between float32 and %s, %s.", settings.quantize, alike.sentence)
        notes["agreement"] = alike.figure
    made = _make_signatures(maker, settings)
    # Holding the bare variables, and not the Keras model, stores each once and nothing of training.
    module = tf.Module()
    module.weights = [variable for signature in made.values() for variable in signature.function.variables]
    module.resources = maker.formatter.resources()
    may_pad = all(signature.can_be_padded for signature in made.values())
    text_ops: list[str] = []

    def fill(version: Path) -> None:
        functions = {key: signature.with_defaults or signature.function for key, signature in made.items()}
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(module, str(version), functions, options)
        ops = check_ops(version)
        text_ops.extend(sorted(ops & tokenizer_files.SERVING_OPS))
        export_card.write(version / DESCRIPTION, card, {**notes, "ops": sorted(ops)})
        for name in (BATCHING, SHARED_BATCHING):
            files.write_text(version / name, server_batching.parameters(may_pad))
        _write_warm_up(version / WARM_UP, {key: each for key, each in made.items() if each.can_be_batched})

    version = files.add_version(folder, fill)
    log.info("Exported %s: %s.", version, ", ".join(f"{key}({', '.join(made[key].request)})" for key in made))
    if maker.optional and "single" in made:
        log.info('It may take single texts or pairs. For a single text, send "" as its text_pair, or ask for `single`.')
    if text_ops:
        log.info("To load it in Python, first import tensorflow_text. A stock TF Serving has its ops built in.")
    if settings.quantize:
        log.info("It is fast only with oneDNN, which %s switches on for any x86 processor.", server_commands.ONEDNN_ON)
    log.info("%s", server_commands.advice(folder, made[DEFAULT].request))
    return version


def check_output(settings: ExportSettings) -> Path:
    """The folder of versions. An export only ever adds to it, but other things there suggest a mistyped path."""
    if settings.input is not None and not settings.quantize:
        raise UserError("--input counts the answers that --quantize changes, so it has no effect without that.")
    folder = locate(settings.output)
    output_file.check_writable(folder)
    others = sorted(child.name for child in glob(folder, "*") if export_folder.version_number(child) is None)
    if others and not settings.overwrite:
        raise UserError(
            f"{settings.output}: it holds more than numbered versions ({some(others, 3)}). "
            "Choose another --output, or pass --overwrite to export beside them."
        )
    return folder


def _card(model: LoadedModel, settings: ExportSettings, max_length: int) -> ExportCard:
    return ExportCard(
        **{name: getattr(model.card, name) for name in export_card.FROM_MODEL},
        **provenance.of(model.stored, settings.model),
        max_length=max_length,
        lower_case=model.card.tokenizer.lower_case,
        precision=model.backbone.compute_dtype,
        quantize=settings.quantize,
        threshold=settings.threshold,
        top_k=settings.top_k,
        similarity=model.similarity,
    )


def _prompts(model: LoadedModel, settings: ExportSettings) -> tuple[str | None, prompts.SearchPrompts | None]:
    """What goes before a plain text; and before a query and a passage, if the model is one that searches."""
    if model.has_task_head:
        if settings.prompt is not None:
            raise UserError(
                f"--prompt is for an embedding model, but {settings.model} gives {model.predictor.kind.gives}."
            )
        prompts.refuse_for_search(settings)
        return None, None
    card = model.card
    is_asked_for = settings.query_prompt is not None or settings.passage_prompt is not None
    searches = is_asked_for or (card.sentence and prompts.are_supported(card))
    return model.prompt(settings.prompt), model.search_prompts(settings) if searches else None


def _make_signatures(maker: signatures.Signatures, settings: ExportSettings) -> dict[str, signatures.Signature]:
    """The signatures that were asked for, by their keys in the export. The first becomes the default."""
    first, *others = dict.fromkeys(settings.signatures or typing.get_args(commands.Signature))
    made = {DEFAULT: maker.make(first)} | {name: maker.make(name) for name in others}
    if "text" in (first, *others):
        made |= maker.text_variants()
    return made


def check_ops(folder: Path) -> set[str]:
    """The ops of a SavedModel, all of which a stock server must have."""
    (meta_graph,) = saved_model_pb2.SavedModel.FromString((folder / export_folder.GRAPH).read_bytes()).meta_graphs
    graph = meta_graph.graph_def
    ops = {node.op for node in graph.node}
    ops |= {node.op for function in graph.library.function for node in function.node_def}
    ops -= {function.signature.name for function in graph.library.function}
    unlisted = {*tokenizer_files.SERVING_OPS, compat.INT8_CONVOLUTION}  # `tf.raw_ops` does not have these
    missing = {op for op in ops - unlisted if op in _PYTHON_OPS or not hasattr(tf.raw_ops, op)}
    if missing:
        raise UserError(f"The model needs ops that a stock TF Serving lacks: {some(sorted(missing))}. Not exported.")
    return ops


def _write_warm_up(path: Path, made: Mapping[str, signatures.Signature]) -> None:
    """The server answers these requests as it loads, so that no client waits for the graph to be prepared."""
    from tensorflow_serving.apis import prediction_log_pb2  # slow to import

    with tf.io.TFRecordWriter(str(path)) as writer:
        for key, signature in made.items():
            entry = prediction_log_pb2.PredictionLog()
            request = entry.predict_log.request
            request.model_spec.signature_name = key
            for name, value in signature.request.items():
                request.inputs[name].CopyFrom(tf.make_tensor_proto(value.numpy(), value.dtype))
            writer.write(entry.SerializeToString())
