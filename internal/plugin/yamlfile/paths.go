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

// ReadPaths reads manifests from files of any name, from folders, and from stdin for "-".
func ReadPaths(paths []string, recursive bool, stdin io.Reader) ([]*File, error) {
	var in Input
	var files []*File
	for _, path := range paths {
		names, err := expandFolder(path, recursive)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			f, err := in.Open(name, stdin)
			if err != nil {
				return nil, err
			}
			f.inFolder = name != path
			files = append(files, f)
		}
	}
	for _, f := range files {
		if err := f.findObjects(); err != nil {
			return nil, err
		}
	}
	return files, nil
}

// expandFolder returns the files of a folder, and any other path as it is. It follows
// links to files but not to folders, as kubectl does.
func expandFolder(root string, recursive bool) (paths []string, err error) {
	if info, statErr := os.Stat(root); root == "-" || statErr != nil || !info.IsDir() {
		return []string{root}, nil //nolint:nilerr // opening it will tell
	}
	err = fs.WalkDir(os.DirFS(root), ".", func(relative string, entry fs.DirEntry, err error) error {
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
		if paths = append(paths, path); len(paths) > maxFiles {
			return fs.SkipAll // reading them will name the limit
		}
		return nil
	})
	if err == nil && len(paths) == 0 {
		err = fmt.Errorf("%s holds no .yaml, .yml or .json file; -R reads the folders inside it", root)
	}
	return paths, err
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
