"""Ngram: a vector for each bigram doubles the sequence."""

from bert_zoo.encoders.textcnn import TextCNN


class Ngram(TextCNN):
    """Appends an affine map of each token's embedding and the next one's: TextCNN at width 2, with a bias."""

    use_bias = True
    window = 2
