"""`serve`: opens an export, and answers requests to it until it is stopped."""

import os
import tempfile
import time
from pathlib import Path

from bert_zoo import console
from bert_zoo.console import log
from bert_zoo.fileio.paths import locate
from bert_zoo.inference import export_folder
from bert_zoo.model import Model
from bert_zoo.settings.commands import ServeSettings
from bert_zoo.training import signals
from bert_zoo.workflows.serve import listener, rest_api
from bert_zoo.workflows.serve.servable import Servable

_SECONDS_BETWEEN_LOOKS = 0.1


def run(settings: ServeSettings) -> None:
    """Returns after Ctrl-C or SIGTERM, once the requests that had begun are answered."""
    # The port is taken first, so that a busy one is reported before the model is downloaded or exported.
    with listener.listen(settings.host, settings.port) as socket, _open(settings) as model:
        is_private = listener.is_loopback(socket)
        application = rest_api.application(model, only_local_names=is_private, host=settings.host)
        with signals.deferred() as received, listener.answering(socket, application):
            address = listener.url(socket)
            if not is_private:
                log.warning("Whoever can reach this machine can use the model: there is no password or encryption.")
            log.info("Serving version %d of %s. Ctrl-C stops it.", model.version, model.name)
            log.info("  Try it in a browser: %s/", address)
            log.info("  Send requests to:    %s%s", address, rest_api.predict_path(model))
            while not received:
                time.sleep(_SECONDS_BETWEEN_LOOKS)
            log.info("Stopping.")


def _open(settings: ServeSettings) -> Servable:
    """Loads the export that `--model` names, or else exports that model and loads the result."""
    source = locate(settings.model)
    folder = None if settings.model.startswith("hf://") else export_folder.newest_version(source)
    name = settings.name or _default_name(source, is_version=folder == source)
    if folder is not None:
        return Servable(folder, name)

    model = Model(settings.model)
    log.info("Exporting %s first. To start sooner, run `bert-zoo export` once, and serve its output.", settings.model)
    # A loaded export needs its files no more. A signal waits until they are removed.
    with signals.deferred() as received, tempfile.TemporaryDirectory(prefix="bert_zoo_") as temporary:
        with console.muted():  # its advice would name the temporary folder
            folder = model.export(temporary)
        loaded = Servable(folder, name)
    if received:
        signals.leave(received)
    return loaded


def _default_name(source: Path, is_version: bool) -> str:
    """The folder's name. A numbered version, such as serving/mine/1, is named after the folder that holds it."""
    folder = Path(os.path.abspath(str(source)))  # so that `.` has a name
    if is_version and export_folder.version_number(folder) is not None:
        folder = folder.parent
    return folder.name or "model"
