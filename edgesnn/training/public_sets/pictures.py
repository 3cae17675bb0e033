"""MNIST's IDX files and CIFAR's binary records. CIFAR's Python version is a pickle: not read."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from edgesnn.training.public_sets.files import download, read_named
from edgesnn.training.public_sets.samples import Samples, Splits

MNIST_ADDRESS = "https://ossci-datasets.s3.amazonaws.com/mnist/"
MNIST_FILES = {
    "train-images-idx3-ubyte.gz": "md5:f68b3c2dcbeaaa9fbdd348bbdeb94873",
    "train-labels-idx1-ubyte.gz": "md5:d53e105ee54ea40749a09fcbcd1e9432",
    "t10k-images-idx3-ubyte.gz": "md5:9fb629c4189551a2d022fa330f9573f3",
    "t10k-labels-idx1-ubyte.gz": "md5:ec29112dd5afa0611ce80d1b7f02629c",
}
CIFAR_ADDRESS = "https://www.cs.toronto.edu/~kriz/"
CIFAR10_FILES = {"cifar-10-binary.tar.gz": "md5:c32a1d4ab5d03f1284b67883e8d87530"}
CIFAR100_FILES = {"cifar-100-binary.tar.gz": "md5:03b5dce01913d631647c71ecec9e9cb8"}
_CIFAR_PLANES = (3, 32, 32)
_IDX_BYTES = b"\0\0\x08"  # starts a file of uint8; the next byte counts its axes


def mnist(path: Path | None) -> Splits:
    path = path or download("mnist", MNIST_ADDRESS, MNIST_FILES)
    arrays = map(_idx, read_named(path, *(name.removesuffix(".gz") for name in MNIST_FILES)))
    pairs = zip(arrays, arrays, strict=True)
    return Splits(*(Samples(x, y.astype(np.int64), tuple("0123456789")) for x, y in pairs))


def cifar10(path: Path | None) -> Splits:
    path = path or download("cifar10", CIFAR_ADDRESS, CIFAR10_FILES)
    batches = [f"data_batch_{number}.bin" for number in range(1, 6)]
    *train, test, names = read_named(path, *batches, "test_batch.bin", "batches.meta.txt")
    return Splits(_records(b"".join(train), 1, names), _records(test, 1, names))


def cifar100(path: Path | None) -> Splits:
    path = path or download("cifar100", CIFAR_ADDRESS, CIFAR100_FILES)
    train, test, names = read_named(path, "train.bin", "test.bin", "fine_label_names.txt")
    return Splits(_records(train, 2, names), _records(test, 2, names))


def _idx(content: bytes) -> np.ndarray:
    if not content.startswith(_IDX_BYTES):
        raise ValueError("a file does not start as IDX")
    shape = np.frombuffer(content, ">u4", count=content[3], offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape).copy()


def _records(content: bytes, labels: int, names: bytes) -> Samples:
    """Each record has its labels, of which the last is the finest, and then three planes."""
    records = np.frombuffer(content, [("y", np.uint8, (labels,)), ("x", np.uint8, _CIFAR_PLANES)])
    x, y = np.moveaxis(records["x"], 1, -1).copy(), records["y"][:, -1].astype(np.int64)
    return Samples(x, y, tuple(names.decode().split()))
