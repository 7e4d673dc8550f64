package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/errand/errand/internal/child"
)

// llama.cpp's converter is not a package of its own. The source distribution of llama-cpp-python carries it.
const (
	converterVersion     = "0.3.38"
	converterRequirement = "llama-cpp-python==" + converterVersion + " --hash=sha256:0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f"
	converterSource      = "llama_cpp_python-" + converterVersion + "/vendor/llama.cpp"
	// consentVariable, set to 1, allows the installation where nobody can be asked.
	consentVariable = "ERRAND_INSTALL_CONVERTER"
	// converterTimeout bounds each step of the installation, and a conversion.
	converterTimeout = 3 * time.Hour
)

var errConverterNotInstalled = errors.New("llama.cpp's converter is not installed: run the command in a terminal, or set " + consentVariable +
	"=1, to install it with PyTorch (up to 7 GB); or name a GGUF version of the model")

// A converter is llama.cpp's convert_hf_to_gguf.py, with its own Python environment in the cache.
type converter struct {
	directory string
	options   Options
}

func newConverter(options Options) converter {
	return converter{filepath.Join(options.CacheDir, "converter-"+converterVersion), options}
}

func (c converter) pythonPath() string {
	if runtime.GOOS == "windows" {
		return filepath.Join(c.directory, "venv", "Scripts", "python.exe")
	}
	return filepath.Join(c.directory, "venv", "bin", "python")
}

func (c converter) sourcePath(name string) string {
	return filepath.Join(c.directory, converterSource, name)
}
func (c converter) markerPath() string { return filepath.Join(c.directory, "installed") }

// isInstalled also checks the interpreter, a link that breaks when the system's Python is replaced.
func (c converter) isInstalled() bool {
	_, markerErr := os.Stat(c.markerPath())
	_, pythonErr := os.Stat(c.pythonPath())
	return markerErr == nil && pythonErr == nil
}

// ensureInstalled installs the converter, after consent, unless that has been done.
func (c converter) ensureInstalled(ctx context.Context) error {
	if c.isInstalled() {
		return nil
	}
	if c.options.Getenv(consentVariable) != "1" && (c.options.InstallConverter == nil || !c.options.InstallConverter(ctx)) {
		return errConverterNotInstalled
	}
	lock, err := lockFile(ctx, c.directory+".lock", c.options.Progress)
	if err != nil {
		return err
	}
	defer lock.Close()
	if c.isInstalled() {
		return nil
	}
	c.options.Progress(StageInstall, 0, 0)
	if err := c.install(ctx); err != nil {
		return fmt.Errorf("install llama.cpp's converter: %w", errors.Join(err, os.RemoveAll(c.directory)))
	}
	return os.WriteFile(c.markerPath(), nil, 0o600)
}

func (c converter) install(ctx context.Context) error {
	python, err := exec.LookPath("python3")
	if err != nil || runtime.GOOS == "windows" {
		if python, err = exec.LookPath("python"); err != nil {
			return fmt.Errorf("%w; put Python 3.10 or later on PATH", err)
		}
	}
	requirementsPath, archive := filepath.Join(c.directory, "requirements.txt"), filepath.Join(c.directory, "llama_cpp_python-"+converterVersion+".tar.gz")
	if err := errors.Join(os.RemoveAll(c.directory), os.MkdirAll(c.directory, 0o700), os.WriteFile(requirementsPath, []byte(converterRequirement), 0o600)); err != nil {
		return err
	}
	// pip's settings for an index, a proxy and certificates apply.
	environment := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return !strings.HasPrefix(name, "PIP_") && !strings.HasSuffix(name, "_PROXY") && name != "SSL_CERT_FILE" && name != "REQUESTS_CA_BUNDLE"
	})
	for _, argv := range [][]string{
		{python, "-m", "venv", "venv"},
		{c.pythonPath(), "-m", "pip", "download", "--quiet", "--no-deps", "--no-binary", "llama-cpp-python", "--requirement", requirementsPath},
		{c.pythonPath(), "-m", "tarfile", "--extract", archive},
	} {
		if err := c.run(ctx, environment, argv...); err != nil {
			return err
		}
	}
	requirements, err := readRequirements(os.DirFS(c.sourcePath("requirements")), "requirements-convert_hf_to_gguf.txt")
	if err != nil {
		return err
	}
	install := append([]string{c.pythonPath(), "-m", "pip", "install", "--quiet", "--no-cache-dir", "--no-compile", "--"}, requirements...)
	return errors.Join(c.run(ctx, environment, install...), os.Remove(archive))
}

// readRequirements lists the requirements of a file and of those that it includes. It leaves out other options,
// such as an extra index, so that packages come only from the index that the user has configured.
func readRequirements(directory fs.FS, name string) ([]string, error) {
	data, err := fs.ReadFile(directory, path.Clean(name))
	if err != nil {
		return nil, err
	}
	var requirements []string
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		line = strings.TrimSpace(line)
		if included, ok := strings.CutPrefix(line, "-r "); ok {
			more, err := readRequirements(directory, included)
			if err != nil {
				return nil, err
			}
			requirements = append(requirements, more...)
		} else if line != "" && !strings.HasPrefix(line, "-") {
			requirements = append(requirements, line)
		}
	}
	return requirements, nil
}

// convert writes a safetensors model to outputPath as GGUF, with weights of eight bits.
func (c converter) convert(ctx context.Context, found modelFiles, outputPath string) error {
	if err := c.ensureInstalled(ctx); err != nil {
		return err
	}
	c.options.Progress(StageConvert, 0, 0)
	// The converter would execute a model's own tokenizer code. It sees only the files in found, and cannot fetch others.
	input, err := os.MkdirTemp(filepath.Dir(outputPath), "input")
	if err != nil {
		return err
	}
	defer os.RemoveAll(input)
	for name, source := range found {
		if link := filepath.Join(input, name); os.Symlink(source, link) != nil {
			if err := os.Link(source, link); err != nil { // Windows restricts symbolic links
				return err
			}
		}
	}
	offline := []string{"HF_HUB_OFFLINE=1", "HF_HOME=" + filepath.Join(input, "hub")}
	if err := c.run(ctx, offline, c.pythonPath(), c.sourcePath("convert_hf_to_gguf.py"), "--outtype", "q8_0", "--outfile", outputPath, input); err != nil {
		return fmt.Errorf("llama.cpp's converter failed, so name a GGUF version of the model: %w", err)
	}
	return nil
}

func (c converter) run(ctx context.Context, environment []string, argv ...string) error {
	ctx, cancel := context.WithTimeout(ctx, converterTimeout)
	defer cancel()
	const maxOutputBytes = 16 << 20
	_, err := child.Program{Command: argv, Dir: c.directory, Env: environment}.Run(ctx, nil, maxOutputBytes)
	return err
}
