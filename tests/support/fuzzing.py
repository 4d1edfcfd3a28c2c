from hypothesis import strategies as st

_PIECES = st.binary(max_size=4) | st.sampled_from([b'"', b",", b"\r", b"\n", b"\0", b"\\", b"[", b"9" * 30, b"\xff"])


@st.composite
def damaged(draw, content):
    """The bytes with up to three short stretches replaced."""
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(content)))
        content = content[:start] + draw(_PIECES) + content[start + draw(st.integers(0, 4)) :]
    return content
