import pytest
import tensorflow as tf


@pytest.fixture(scope="session")
def half_plus_two(tmp_path_factory):
    """Version 123 of the model on which TF Serving tests its REST API, with more signatures for other types."""

    def signature(compute, **inputs):
        specs = {name: tf.TensorSpec(shape, dtype, name) for name, (shape, dtype) in inputs.items()}
        return tf.function(compute, autograph=False).get_concrete_function(**specs)

    module = tf.Module()
    module.half = tf.Variable(0.5)
    texts, ids = ([None], tf.string), ([None, None], tf.int32)
    signatures = {
        "serving_default": signature(lambda x: {"y": x * module.half + 2}, x=(None, tf.float32)),
        "echo": signature(lambda text: {"text": text, "text_bytes": text}, text=texts),
        "two": signature(lambda text, ids: {"is_a": text == "a", "sum": tf.reduce_sum(ids, 1)}, text=texts, ids=ids),
        "total": signature(lambda ids: {"total": tf.reduce_sum(ids)}, ids=ids),
        "number": signature(lambda text: {"number": tf.strings.to_number(text)}, text=texts),
    }
    version = tmp_path_factory.mktemp("serve") / "half" / "00000123"
    tf.saved_model.save(module, str(version), signatures)
    return version
