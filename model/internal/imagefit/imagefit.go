// Package imagefit scales an encoded image down to limits of size in pixels and bytes.
// It uses only the standard library, because every program that uses a provider links it.
package imagefit

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"image/draw"
	_ "image/gif" // registers the decoder
	"image/jpeg"
	"image/png"
	"slices"
)

const (
	// maxDecodedPixels bounds the memory of a decoded image, which takes about 4 bytes for each pixel.
	maxDecodedPixels = 200_000_000
	jpegQuality      = 85
)

// Limits bound an image.
type Limits struct {
	MaxSide  int // in pixels
	MaxBytes int
}

// Fit returns an image within limits, and the media type of its content. An image that already fits keeps its bytes.
// The error wraps [image.ErrFormat] if data has no readable header of PNG, JPEG, GIF, or another format that the program has registered.
func Fit(data []byte, limits Limits) (fitted []byte, mediaType string, err error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, "", errors.Join(image.ErrFormat, err)
	}
	side := max(config.Width, config.Height)
	if side <= limits.MaxSide && len(data) <= limits.MaxBytes {
		return data, "image/" + format, nil
	}
	decoded, err := Decode(data)
	if err != nil {
		return nil, "", err
	}
	for side = min(side, limits.MaxSide); side > 0; side = side * 3 / 4 {
		decoded = scaleDown(decoded, side)
		var buffer bytes.Buffer
		if format != "jpeg" { // lossless first, for screenshots and charts
			if err := png.Encode(&buffer, decoded); err == nil && buffer.Len() <= limits.MaxBytes {
				return buffer.Bytes(), "image/png", nil
			}
			decoded, format = flatten(decoded), "jpeg"
			buffer.Reset()
		}
		if err := jpeg.Encode(&buffer, decoded, &jpeg.Options{Quality: jpegQuality}); err != nil {
			return nil, "", err
		}
		// Exif holds the orientation of a photograph.
		if fitted = slices.Insert(buffer.Bytes(), 2, findExifSegment(data)...); len(fitted) <= limits.MaxBytes {
			return fitted, "image/jpeg", nil
		}
	}
	return nil, "", fmt.Errorf("the image does not fit in %d bytes", limits.MaxBytes)
}

// Decode decodes an image of at most 200 megapixels.
func Decode(data []byte) (image.Image, error) {
	config, _, err := image.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	if int64(config.Width)*int64(config.Height) > maxDecodedPixels {
		return nil, fmt.Errorf("%d x %d pixels exceed the limit of %d megapixels", config.Width, config.Height, maxDecodedPixels/1_000_000)
	}
	decoded, _, err := image.Decode(bytes.NewReader(data))
	return decoded, err
}

// scaleDown returns source with no side above maxSide. Each pixel is the mean of the source pixels that it covers.
func scaleDown(source image.Image, maxSide int) image.Image {
	bounds := source.Bounds()
	side := max(bounds.Dx(), bounds.Dy())
	if side <= maxSide {
		return source
	}
	scale := func(value, numerator, denominator int) int {
		return int(int64(value) * int64(numerator) / int64(denominator))
	}
	width, height := max(1, scale(bounds.Dx(), maxSide, side)), max(1, scale(bounds.Dy(), maxSide, side))
	scaled, row := image.NewRGBA(image.Rect(0, 0, width, height)), image.NewRGBA(image.Rect(0, 0, bounds.Dx(), 1))
	columnSums := make([]uint64, len(row.Pix))
	for y := range height {
		top, bottom := scale(y, bounds.Dy(), height), scale(y+1, bounds.Dy(), height)
		clear(columnSums)
		for sourceY := top; sourceY < bottom; sourceY++ {
			draw.Draw(row, row.Bounds(), source, bounds.Min.Add(image.Pt(0, sourceY)), draw.Src)
			for i, value := range row.Pix {
				columnSums[i] += uint64(value)
			}
		}
		for x := range width {
			left, right := scale(x, bounds.Dx(), width), scale(x+1, bounds.Dx(), width)
			for channel := range 4 {
				var sum uint64
				for sourceX := left; sourceX < right; sourceX++ {
					sum += columnSums[4*sourceX+channel]
				}
				scaled.Pix[scaled.PixOffset(x, y)+channel] = uint8(sum / uint64((right-left)*(bottom-top)))
			}
		}
	}
	return scaled
}

// flatten draws source on white, since JPEG has no transparency.
func flatten(source image.Image) image.Image {
	opaque := image.NewRGBA(source.Bounds())
	draw.Draw(opaque, opaque.Bounds(), image.White, image.Point{}, draw.Src)
	draw.Draw(opaque, opaque.Bounds(), source, source.Bounds().Min, draw.Over)
	return opaque
}

// findExifSegment returns the APP1 segment of a JPEG file, with its marker, or nil.
func findExifSegment(data []byte) []byte {
	rest, isJPEG := bytes.CutPrefix(data, []byte{0xFF, 0xD8})
	for isJPEG && len(rest) >= 4 && rest[0] == 0xFF && rest[1]&0xF0 == 0xE0 {
		length := 2 + int(binary.BigEndian.Uint16(rest[2:]))
		if length > len(rest) {
			break
		}
		if rest[1] == 0xE1 && bytes.HasPrefix(rest[4:], []byte("Exif\x00")) {
			return rest[:length]
		}
		rest = rest[length:]
	}
	return nil
}
