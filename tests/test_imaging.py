import io

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from masksift import imaging

RAMP = np.tile(np.linspace(0, 1, 64, dtype=np.float32), (16, 1))


def encoded(image, file_format, **options):
    image.save(buffer := io.BytesIO(), file_format, **options)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("pixels", "mode", "file_format"),
    [
        ((RAMP * 255).astype(np.uint8), "L", "BMP"),
        ((RAMP * 255).astype(np.uint8), "RGBA", "PNG"),
        ((RAMP * 255).astype(np.uint8), "P", "PNG"),
        ((RAMP * 255).astype(np.uint8), "CMYK", "JPEG"),
        ((RAMP * 255).astype(np.uint8), "RGB", "WEBP"),
        ((RAMP * 4095).astype(np.uint16), "I;16", "PNG"),
        ((RAMP * 65535).astype(np.uint16), "I;16", "TIFF"),
        (RAMP, "F", "TIFF"),
    ],
)
def test_every_kind_of_image_decodes_to_the_same_picture(pixels, mode, file_format):
    decoded = imaging.decode(encoded(Image.fromarray(pixels).convert(mode), file_format))
    assert np.abs(np.asarray(decoded) - 255 * RAMP[..., None]).max() < 8


@pytest.mark.parametrize("file_format", ["JPEG", "PNG", "TIFF", "WEBP"])
def test_exif_rotation_is_applied_once(file_format):
    exif = Image.Exif()
    exif[0x0112] = 6
    upright = imaging.decode(encoded(Image.fromarray((RAMP * 255).astype(np.uint8)), file_format, exif=exif))
    assert np.abs(np.asarray(upright)[..., 0] - 255 * RAMP.T).max() < 8


def test_a_huge_image_is_refused_by_its_header():
    with pytest.raises(imaging.UnreadableImageError, match="pixels"):
        imaging.decode(encoded(Image.new("1", (13000, 13000)), "PNG")[:200])


@pytest.mark.parametrize("size", [(3_000_000, 1), (2, 400_000)])
def test_a_sliver_is_refused_before_it_costs_memory(size):
    with pytest.raises(imaging.TooLargeError, match="a side of more than"):
        imaging.picture(encoded(Image.new("1", size), "PNG"), imaging.Layout((56, 56)))


@given(st.integers(0, 99), st.integers(1, 5), st.integers(8, 70), st.integers(8, 70))
def test_the_full_size_mask_is_the_argmax_of_enlarged_logits(seed, classes, height, width):
    logits = np.random.default_rng(seed).normal(size=(classes, 8, 8)).astype(np.float32)
    enlarged = torch.nn.functional.interpolate(torch.from_numpy(logits)[None], (height, width), mode="bilinear")
    mask, best = imaging.full_size_mask(logits, height, width), enlarged[0].argmax(0).numpy()
    # A class that wins none of the four cells around a pixel is not considered there.
    wins = torch.nn.functional.one_hot(torch.from_numpy(logits.argmax(0)), classes).permute(2, 0, 1)[None].float()
    nearby = torch.nn.functional.interpolate(wins, (height, width), mode="bilinear")[0].numpy() > 1e-6
    assert ((mask != best) & np.take_along_axis(nearby, best[None], 0)[0]).sum() <= 1


@given(st.integers(0, 99), st.sampled_from([1, 2, 7, 255]))
def test_the_best_class_is_the_first_of_the_highest(seed, classes):
    logits = np.random.default_rng(seed).integers(-3, 3, (classes, 5, 6)).astype(np.float32)
    assert np.array_equal(imaging.full_size_mask(logits, 5, 6), logits.argmax(0))


def test_the_profile_of_large_logits_still_counts_thin_things():
    logits = np.random.default_rng(0).normal(size=(2, 600, 700)).astype(np.float32)
    logits[0] += 2
    exact = [*np.bincount(logits.argmax(0).ravel()) / logits[0].size, imaging.confidence(logits).mean()]
    assert imaging.profile(logits) == pytest.approx(exact, abs=0.005)


@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from([None, 0.3, 1]), st.sampled_from([(56, 56), (64, 96)]))
def test_tiles_stitch_back_into_the_picture(height, width, scale, tile):
    """With a network that returns its input at half the size."""
    y, x = np.meshgrid(np.linspace(0, 255, height), np.linspace(0, 255, width), indexing="ij")
    image = Image.fromarray(np.dstack([y, x, x]).astype(np.uint8))
    layout, source = imaging.Layout(tile, (150, 200), scale), imaging.Picture(image, (height, width))
    halved = (np.float32(Image.fromarray(one).reduce(2)).transpose(2, 0, 1) for one in imaging.tiles(source, layout))
    whole = imaging.stitched(halved, layout, source.size).transpose(1, 2, 0)
    assert np.abs(whole - imaging.network_input(image, *whole.shape[:2])).max() < 4


@pytest.mark.parametrize("orientation", [1, 6])
def test_a_large_jpeg_is_decoded_small_and_keeps_its_true_size(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = encoded(Image.fromarray((RAMP * 255).astype(np.uint8)).resize((1001, 603)), "JPEG", exif=exif)
    small, full = imaging.picture(file, imaging.Layout((56, 56))), imaging.decode(file)
    assert (small.size, max(small.image.size)) == (full.size[::-1], 126)
    assert np.abs(np.int16(imaging.network_input(small.image, 56, 56)) - imaging.network_input(full, 56, 56)).max() < 5


def test_an_image_of_too_many_tiles_is_refused():
    with pytest.raises(imaging.UnreadableImageError, match="tiles"):
        imaging.picture(encoded(Image.new("L", (2000, 2000)), "PNG"), imaging.Layout((32, 32), scale=1))


@pytest.mark.parametrize(
    ("suffix", "options"), [(".png", []), (".tif", []), (".tif", [cv2.IMWRITE_TIFF_COMPRESSION, 1])]
)
def test_twelve_bit_colour_keeps_its_detail(suffix, options):
    colours = np.dstack([RAMP, RAMP[:, ::-1], RAMP / 2])
    file = cv2.imencode(suffix, (colours[..., ::-1] * 4095).astype(np.uint16), options)[1].tobytes()
    assert np.abs(np.asarray(imaging.decode(file)) - 255 * colours).max() < 1
