package yamlfile

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Extensions are those of the files that are read from a folder.
var Extensions = []string{"yaml", "yml", "json"}

// source is a file that is yet to be parsed.
type source struct {
	Text
	inFolder bool // the user did not name it, so it need not be a manifest
	template bool // it is among the templates of a Helm chart
}

// ReadPaths reads files of any name, folders, and stdin for "-".
func ReadPaths(paths []string, recursive bool, stdin io.Reader) ([]*File, error) {
	var c collector
	for _, path := range paths {
		var err error
		if path == "-" {
			err = c.read("stdin", stdin, source{})
		} else if info, statErr := os.Stat(path); statErr == nil && info.IsDir() {
			err = c.readFolder(path, recursive)
		} else {
			err = c.readFile(path, source{})
		}
		if err != nil {
			return nil, err
		}
	}
	var files []*File
	var errorCount int
	for _, s := range c.sources {
		f, err := parse(s, &errorCount)
		if err != nil {
			return nil, err
		}
		if files = append(files, f); f.full() {
			break
		}
	}
	return files, nil
}

type collector struct {
	reader  Reader
	sources []source
}

func (c *collector) read(name string, r io.Reader, s source) (err error) {
	s.Text, err = c.reader.Read(name, r)
	c.sources = append(c.sources, s)
	return err
}

func (c *collector) readFile(path string, s source) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return c.read(path, f, s)
}

// readFolder follows links to files but not to folders, as kubectl does.
func (c *collector) readFolder(root string, recursive bool) error {
	before := len(c.sources)
	err := fs.WalkDir(os.DirFS(root), ".", func(relative string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, relative)
		switch {
		case err != nil:
			return fmt.Errorf("reading %s: %w", root, err)
		case entry.IsDir() && relative != "." && (!recursive || entry.Name() == ".git"):
			return fs.SkipDir
		case entry.IsDir() || !slices.Contains(Extensions, strings.TrimPrefix(filepath.Ext(path), ".")):
			return nil
		case strings.HasPrefix(entry.Name(), ".#") || strings.HasPrefix(entry.Name(), "._"): // left by Emacs and macOS
			return nil
		}
		switch info, err := os.Stat(path); {
		case err != nil || info.IsDir():
			return err
		case !info.Mode().IsRegular():
			return fmt.Errorf("%s is a pipe, a socket or a device, and only regular files are read from a folder; move it, or name the files with -f", path)
		}
		return c.readFile(path, source{inFolder: true, template: inChartTemplates(path)})
	})
	if err == nil && len(c.sources) == before {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file; -R reads the folders inside it", root)
	}
	return err
}

func inChartTemplates(path string) bool {
	for dir := filepath.Dir(path); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) == "templates" {
			if _, err := os.Stat(filepath.Join(dir, "..", "Chart.yaml")); err == nil {
				return true
			}
		}
	}
	return false
}
