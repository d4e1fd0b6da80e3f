import pytest


@pytest.fixture
def formatted(folder):
    """Formats texts in one run, and checks that a second run would change nothing."""

    def run(*texts):
        paths = [folder / f"{number}.tsr" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text.encode())
        folder.tensorc("fmt", *paths)
        folder.tensorc("fmt", "--check", *paths)
        return [path.read_bytes().decode() for path in paths]

    return run
