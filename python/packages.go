package python

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/errand/errand/internal/pyruntime"
)

// maxListedPackages bounds the installed packages that the prompt names.
const maxListedPackages = 150

// wellKnownDistributions maps modules to what pip calls them, where the two differ.
var wellKnownDistributions = map[string]string{
	"sklearn": "scikit-learn", "skimage": "scikit-image", "PIL": "pillow", "cv2": "opencv-python-headless",
	"yaml": "pyyaml", "bs4": "beautifulsoup4", "docx": "python-docx", "pptx": "python-pptx", "dateutil": "python-dateutil",
}

// A MissingPackageError lists the Imports that are not installed. It matches [ErrMissingPackage].
type MissingPackageError struct {
	Modules       []string
	Distributions []string // what pip calls them
	Interpreter   string
}

func (e *MissingPackageError) Error() string {
	return fmt.Sprintf("%v: %s. Install with: %s -m pip install %s",
		ErrMissingPackage, strings.Join(e.Modules, ", "), e.Interpreter, strings.Join(e.Distributions, " "))
}

func (e *MissingPackageError) Unwrap() error { return ErrMissingPackage }

func newMissingPackageError(modules []string, executable string) error {
	if len(modules) == 0 {
		return nil
	}
	err := &MissingPackageError{Modules: modules, Interpreter: executable}
	for _, module := range modules {
		err.Distributions = append(err.Distributions, cmp.Or(wellKnownDistributions[module], module))
	}
	return err
}

var distributionSeparators = strings.NewReplacer("_", "-", ".", "-")

func normalizeDistribution(name string) string {
	return strings.ToLower(distributionSeparators.Replace(name))
}

// resolveModules returns the top-level modules for names of modules or of installed distributions. It drops "*".
func resolveModules(names []string, installed []pyruntime.Distribution) []string {
	modules := []string{}
	for _, name := range names {
		top, _, _ := strings.Cut(name, ".")
		resolved := []string{top}
		for _, distribution := range installed {
			if normalizeDistribution(distribution.Name) == normalizeDistribution(name) && !slices.Contains(distribution.Modules, top) {
				resolved = distribution.Modules
			}
		}
		for _, module := range resolved {
			if module != "" && module != "*" && !slices.Contains(modules, module) {
				modules = append(modules, module)
			}
		}
	}
	return modules
}

// describePackages lists the installed distributions with their versions, those that provide the given modules first.
func describePackages(installed []pyruntime.Distribution, first []string) string {
	var preferred, others []string
	for _, distribution := range installed {
		text := distribution.Name + " " + distribution.Version
		isName := func(module string) bool {
			return normalizeDistribution(module) == normalizeDistribution(distribution.Name)
		}
		switch modules := distribution.Modules; {
		case len(modules) == 0:
			continue
		case !slices.ContainsFunc(modules, isName):
			text += " (import " + strings.Join(modules[:min(len(modules), 3)], ", ") + ")"
		}
		if slices.ContainsFunc(distribution.Modules, func(module string) bool { return slices.Contains(first, module) }) {
			preferred = append(preferred, text)
		} else {
			others = append(others, text)
		}
	}
	all := append(preferred, others...)
	switch omitted := len(all) - maxListedPackages; {
	case len(all) == 0:
		return "Only the standard library is installed."
	case omitted > 0:
		all = append(all[:maxListedPackages], fmt.Sprintf("and %d more", omitted))
	}
	return "Installed packages: " + strings.Join(all, ", ") + "."
}
