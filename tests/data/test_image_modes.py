"""An image keeps what it shows, whatever its mode."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from ood.data.vision.modes import DeepImage, DeepImages, read_image

BAR = np.zeros((16, 16), bool)
BAR[2:14, 5:8] = True


def saved(image, form="PNG", **settings):
    file = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(file, form, **settings)
    return file.getvalue()


def png16(values):
    """Return a 16-bit PNG with two to four channels, which Pillow cannot write."""
    height, width, channels = values.shape
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0),
        b"IDAT": zlib.compress(b"".join(b"\0" + row.astype(">u2").tobytes() for row in values)),
        b"IEND": b"",
    }
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))
        for name, body in chunks.items()
    )


def tiff(values, order="<", deflate=False, white_is_zero=False, planar=1):
    """Return a TIFF of any number type, in one strip."""
    height, width, channels = np.atleast_3d(values).shape
    body = values.astype(values.dtype.newbyteorder(order)).tobytes()
    body = zlib.compress(body) if deflate else body
    photometric = 2 if channels == 3 else int(not white_is_zero)
    tags = {256: width, 257: height, 258: 8 * values.itemsize, 259: 8 if deflate else 1, 262: photometric, 273: 8}
    tags |= {277: channels, 278: height, 279: len(body), 284: planar, 339: "uif".index(values.dtype.kind) + 1}
    entries = b"".join(struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in tags.items())
    head = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(body))
    return head + body + struct.pack(order + "H", len(tags)) + entries + bytes(4)


def decoded(folder, *files, size=16):
    results = {row: read_image(file, size) for row, file in enumerate(files)}
    with DeepImages(folder) as deep:
        for row, result in results.items():
            if isinstance(result, DeepImage):
                deep.add(row, result)
        results |= dict(deep.scaled())
        return [np.frombuffer(each, np.uint8).reshape(3, size, size) for each in results.values()], deep.note()


def bar(dark, bright, dtype):
    return np.where(BAR, bright, dark).astype(dtype)


def stacked(*planes):
    return np.stack(np.broadcast_arrays(*planes), axis=-1).astype(planes[0].dtype)


DIM = bar(300, 340, np.uint16)
BRIGHT_BARS = {
    "grey 16": saved(DIM),
    "grey 16, big-endian": tiff(DIM, ">"),
    "grey 16, zero is white": tiff(bar(340, 300, np.uint16), white_is_zero=True),
    "colour 16": png16(stacked(DIM, DIM, DIM)),
    "colour 16, opaque": png16(stacked(DIM, DIM, DIM, 65535)),
    "grey 16, opaque": png16(stacked(DIM, 65535)),
    "colour 16, TIFF": tiff(stacked(DIM, DIM, DIM)),
    "colour 16, big-endian TIFF": tiff(stacked(DIM, DIM, DIM), ">"),
    "colour 16, compressed TIFF": tiff(stacked(DIM, DIM, DIM), ">", deflate=True),
    "signed 8": tiff(bar(-20, 20, np.int8)),
    "signed 16": tiff(bar(-1000, 40, np.int16)),
    "signed 32, far from zero": tiff(bar(10**9, 10**9 + 9, np.int32)),
    "unsigned 32": tiff(bar(5, 4 * 10**9, np.uint32)),
    "float": tiff(bar(-1e-6, 1e-6, np.float32)),
    "1 bit": saved(BAR),
    "palette": saved(Image.fromarray(bar(0, 255, np.uint8)).convert("P"), "GIF"),
    "CMYK": saved(Image.fromarray(bar(0, 255, np.uint8)).convert("CMYK"), "TIFF"),
    "LAB": saved(Image.fromarray(bar(0, 255, np.uint8)).convert("RGB").convert("LAB"), "TIFF"),
    "white ink in alpha": saved(stacked(bar(255, 255, np.uint8), bar(0, 255, np.uint8))),
    "unused alpha": saved(stacked(bar(0, 255, np.uint8), 0)),
}
DARK_BARS = {
    "black ink in alpha": saved(stacked(bar(0, 0, np.uint8), 0, 0, bar(0, 255, np.uint8))),
    "black ink in 16-bit alpha": png16(stacked(bar(0, 0, np.uint16), bar(0, 65535, np.uint16))),
    "transparent palette entry": saved(Image.frombytes("P", (16, 16), BAR.tobytes()), transparency=0, bits=8),
}


@pytest.mark.parametrize("name", BRIGHT_BARS | DARK_BARS)
def test_a_bar_keeps_its_full_contrast(tmp_path, name):
    (image,), _ = decoded(tmp_path, (BRIGHT_BARS | DARK_BARS)[name])
    expected = bar(0, 255, int) if name in BRIGHT_BARS else bar(255, 0, int)
    assert np.abs(image - expected).max() <= 2


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA", "P", "CMYK"])
def test_opaque_8_bit_images_are_only_converted_and_resized(mode):
    image = Image.fromarray(np.random.default_rng(0).integers(90, size=(20, 30, 3), dtype=np.uint8)).convert(mode)
    expected = np.asarray(image.convert("RGB").resize((8, 8), Image.Resampling.BILINEAR))
    assert read_image(saved(image, "TIFF"), 8) == expected.transpose(2, 0, 1).tobytes()


def test_one_scale_keeps_the_differences_between_images(tmp_path):
    images, note = decoded(tmp_path, saved(bar(1000, 1100, np.uint16)), saved(bar(1000, 1500, np.uint16)))
    assert [image.max() for image in images] == [51, 255]
    assert "1000 is black and 1500 is white" in note


def test_deep_copies_look_like_their_8_bit_original(tmp_path):
    original = bar(20, 220, np.uint8)
    copies = [saved(original.astype(np.uint16) * 257), tiff(original.astype(np.float32) / 255)]
    images, _ = decoded(tmp_path, saved(original), *copies)
    assert all((image == original).all() for image in images)


def test_hot_pixels_and_overexposed_images_do_not_darken_the_rest(tmp_path):
    hot = DIM.copy()
    hot[0, 0] = 65535
    odd = [saved(bar(65535, 65535, np.uint16)), saved(bar(60000, 65535, np.uint16))]
    images, note = decoded(tmp_path, *[saved(hot)] * 50, *odd)
    assert (images[0][:, 1:] == bar(0, 255, int)[1:]).all()
    assert "1 of them" in note


def test_pixels_without_a_value_are_black(tmp_path):
    values = bar(3, 4, np.float32)
    values[0], values[15] = np.nan, -9999
    (image,), _ = decoded(tmp_path, saved(values, "TIFF", tiffinfo={42113: "-9999"}))
    assert (image == bar(0, 255, int)).all()


@pytest.mark.parametrize("form", ["TIFF", "GIF", "PNG"])
def test_a_stack_is_refused_unless_its_first_frame_is_asked_for(form):
    first, second = (Image.fromarray(each) for each in (bar(0, 255, np.uint8), bar(255, 0, np.uint8)))
    stack = saved(first, form, save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="several frames"):
        read_image(stack, 16)
    assert read_image(stack, 16, first_frame=True) == read_image(saved(first), 16)


def test_a_preview_is_no_second_frame():
    image = Image.fromarray(bar(0, 255, np.uint8))
    with_preview = saved(image, "TIFF", save_all=True, append_images=[image.resize((4, 4))])
    assert read_image(with_preview, 16) == read_image(saved(image), 16)


def test_colour_planes_that_pillow_misreads_are_refused():
    with pytest.raises(ValueError, match="plane by plane"):
        read_image(tiff(stacked(DIM, DIM, DIM), planar=2), 16)
