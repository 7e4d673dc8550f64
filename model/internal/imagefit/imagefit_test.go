package imagefit

import (
	"bytes"
	"image"
	"image/jpeg"
	"image/png"
	"math/rand/v2"
	"slices"
	"testing"
)

var exifSegment = []byte("\xFF\xE1\x00\x0AExif\x00\x00II")

// encodeNoise returns one incompressible image as PNG, and as JPEG with exifSegment.
func encodeNoise(t testing.TB, width, height int) (pngData, jpegData []byte) {
	noise := image.NewGray(image.Rect(0, 0, width, height))
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	var pngBuffer, jpegBuffer bytes.Buffer
	if png.Encode(&pngBuffer, noise) != nil || jpeg.Encode(&jpegBuffer, noise, nil) != nil {
		t.Fatal("cannot encode the image")
	}
	return pngBuffer.Bytes(), slices.Insert(jpegBuffer.Bytes(), 2, exifSegment...)
}

func TestFit(t *testing.T) {
	pngData, jpegData := encodeNoise(t, 400, 100)
	for _, c := range []struct {
		name               string
		data               []byte
		limits             Limits
		format             string
		minWidth           int
		unchanged, hasExif bool
	}{
		{name: "within limits", data: pngData, limits: Limits{400, 1 << 20}, format: "png", minWidth: 400, unchanged: true},
		{name: "wide PNG", data: pngData, limits: Limits{80, 1 << 20}, format: "png", minWidth: 80},
		{name: "large PNG", data: pngData, limits: Limits{400, 5000}, format: "jpeg", minWidth: 100},
		{name: "wide JPEG", data: jpegData, limits: Limits{80, 1 << 20}, format: "jpeg", minWidth: 80, hasExif: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			fitted, mediaType, err := Fit(c.data, c.limits)
			if err != nil {
				t.Fatal(err)
			}
			decoded, format, err := image.Decode(bytes.NewReader(fitted))
			if err != nil || format != c.format || mediaType != "image/"+c.format {
				t.Fatalf("got %s labelled %s, error %v", format, mediaType, err)
			}
			size := decoded.Bounds().Size()
			if size.X < c.minWidth || size.X > c.limits.MaxSide || size.X/size.Y != 4 || len(fitted) > c.limits.MaxBytes {
				t.Errorf("got %v pixels in %d bytes", size, len(fitted))
			}
			if bytes.Equal(fitted, c.data) != c.unchanged || bytes.Contains(fitted, exifSegment) != c.hasExif {
				t.Errorf("expected unchanged %v and Exif %v", c.unchanged, c.hasExif)
			}
		})
	}
}

func TestScaleDownMean(t *testing.T) {
	source := &image.Gray{Pix: []uint8{0, 40, 200, 200, 80, 120, 200, 200}, Stride: 4, Rect: image.Rect(1, 1, 5, 3)}
	if pixels := scaleDown(source, 2).(*image.RGBA).Pix; !slices.Equal(pixels, []uint8{60, 60, 60, 255, 200, 200, 200, 255}) {
		t.Errorf("got %v", pixels)
	}
}

func FuzzFindExifSegment(f *testing.F) {
	_, jpegData := encodeNoise(f, 8, 8)
	f.Add(jpegData)
	f.Fuzz(func(t *testing.T, data []byte) {
		if segment := findExifSegment(data); !bytes.Contains(data, segment) {
			t.Errorf("%q is not in the file", segment)
		}
	})
}
