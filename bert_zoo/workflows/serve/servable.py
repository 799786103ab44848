"""One version of an export, under the name by which clients call it, and ready for their first request."""

from pathlib import Path

import tensorflow as tf

from bert_zoo.inference import export_card, export_folder
from bert_zoo.inference.export_session import ExportSession, blaming


class Servable(ExportSession):
    """Any SavedModel, whether or not `export` wrote it.

    Args:
        folder: The folder that holds its saved_model.pb.
        name: What clients call it.

    Attributes:
        version: The number that is the folder's name, or else 1.
        labels: The names of the classes, if the export lists them.
    """

    def __init__(self, folder: Path, name: str) -> None:
        number = export_folder.version_number(folder)
        self.name = name
        self.version = 1 if number is None else number
        description = folder / export_folder.DESCRIPTION
        self.labels = export_card.read(description).labels if description.is_file() else ()
        super().__init__(folder)
        with blaming(folder):
            self._warm_up(folder / export_folder.WARM_UP)

    def _warm_up(self, path: Path) -> None:
        """Answers the export's own sample request, so that the first client need not wait for the graph's preparation.

        Only the default signature is prepared, since in int8 each one takes seconds and much memory.
        """
        from tensorflow_serving.apis import prediction_log_pb2  # slow to import

        if not path.is_file():
            return
        for record in tf.data.TFRecordDataset(str(path)).as_numpy_iterator():
            request = prediction_log_pb2.PredictionLog.FromString(record).predict_log.request
            if request.model_spec.signature_name == export_folder.DEFAULT:
                inputs = {name: tf.make_ndarray(values) for name, values in request.inputs.items()}
                self.run(self.signatures[export_folder.DEFAULT], inputs)
