package cli

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/errand/errand/cmd/errand/internal/term"
	"github.com/errand/errand/internal/suggest"
)

const helpWidth = 80

func (a *app) addHelp(root *cobra.Command) {
	root.SetHelpFunc(func(cmd *cobra.Command, _ []string) { a.printHelp(cmd) })
	root.SetHelpCommand(&cobra.Command{
		Use:   "help [COMMAND|commands|flags]",
		Short: "Explain a command, or list all commands or flags",
		Args:  a.requireArgCount(0, 1),
		RunE:  func(_ *cobra.Command, args []string) error { return a.printTopicHelp(root, strings.Join(args, "")) },
	})
	root.InitDefaultHelpCmd()
}

func (a *app) printTopicHelp(root *cobra.Command, topic string) error {
	names := listCommandNames(root)
	switch {
	case topic == "flags":
		a.stdout.PrintTable(nil, listFlagRows(root, flagGroups...))
	case topic == "commands":
		var rows [][]string
		for _, cmd := range root.Commands() {
			rows = append(rows, []string{cmd.Use, cmd.Short})
		}
		a.stdout.PrintTable(nil, rows)
	case topic == "" || slices.Contains(names, topic):
		cmd, _, err := root.Find(strings.Fields(topic))
		a.printHelp(cmd)
		return err
	default:
		if suggestion := suggest.Nearest(topic, append(names, "flags", "commands"), 2); suggestion != "" {
			return usagef("there is no help on %q; did you mean %s?", topic, suggestion)
		}
		return usagef("there is no help on %q; see errand help commands", topic)
	}
	return nil
}

// printHelp must fit 24 rows of 80 columns, so it lists the shared flags without their descriptions.
func (a *app) printHelp(cmd *cobra.Command) {
	out := a.stdout
	fmt.Fprintf(out, "%s.\n\n", cmd.Short)
	if cmd.HasParent() {
		fmt.Fprintf(out, "  errand %s\n", cmd.Use)
	}
	for _, text := range []string{cmd.Example, cmd.Long} {
		if text != "" {
			fmt.Fprintf(out, "%s\n", text)
		}
	}
	if own := listFlagRows(cmd, ""); len(own) > 0 && cmd.HasParent() {
		fmt.Fprintln(out)
		for _, row := range own {
			row[0] = "  " + row[0]
		}
		out.PrintTable(nil, own)
	}
	fmt.Fprintln(out)
	if !cmd.HasParent() {
		a.printHelpRow("Commands", listCommandNames(cmd))
	}
	for _, group := range flagGroups {
		var names []string
		for _, row := range listFlagRows(cmd, group) {
			names = append(names, row[0])
		}
		a.printHelpRow(group, names)
	}
	out.PrintLine(term.Dim, "More: errand help flags, errand help commands, errand COMMAND --help")
}

func (a *app) printHelpRow(label string, items []string) {
	const margin = 8
	line, width := a.stdout.ApplyStyle(term.Bold, fmt.Sprintf("%-*s", margin, label)), margin
	for _, item := range items {
		size := 2 + len([]rune(item))
		if width+size > helpWidth {
			line, width = line+"\n"+strings.Repeat(" ", margin), margin
		}
		line, width = line+"  "+item, width+size
	}
	if len(items) > 0 {
		fmt.Fprintln(a.stdout, line)
	}
}

// listFlagRows returns the syntax and description of each flag in groups. A command's own flags have the group "".
func listFlagRows(cmd *cobra.Command, groups ...string) (rows [][]string) {
	for _, group := range groups {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if strings.Join(flag.Annotations[groupKey], "") != group || flag.Name == "help" || flag.Hidden {
				return
			}
			placeholder, usage := describeFlag(flag)
			form := strings.TrimSpace("--" + flag.Name + " " + placeholder)
			if flag.Shorthand != "" {
				form = "-" + flag.Shorthand + ", " + form
			}
			rows = append(rows, []string{form, usage})
		})
	}
	return rows
}
