// AssemblyScript. Prints the lines that match a pattern, in time linear in the input.
import { FileSearch, Listing, SearchOptions } from "./search/file-search";
import { MatchOptions, matcherFor } from "./search/matcher-for";
import { CommandLine } from "./shared/command-line";
import { NameFilter } from "./shared/name-filter";
import { exit, reportAs } from "./shared/report";
import { defaultInput, mayBeSeveralFiles, walkOrStdin } from "./shared/walk";

const HELP = `Usage: grep [flags] PATTERN [PATH...]
Prints the lines that match an extended regular expression. Directories are walked,
and - is standard input. The default is /in, or else standard input.
Finding nothing is no failure: the exit code is 0.

  -e PATTERN      a pattern; may be repeated, and may start with a dash
  -F              patterns are plain text
  -i              ignore case
  -w              match whole words only
  -v              select the lines that don't match
  -m N            stop after N selected lines in each file
  -c              print only how many lines each file has selected
  -l              print only the names of files with a selected line
  -n              print line numbers
  -H, -h          always, or never, print file names
  --include GLOB  only files whose name matches; may be repeated
  -r, -E          accepted, and always on
`;

function main(): void {
  const commandLine = new CommandLine(HELP);
  const matching = new MatchOptions();
  const options = new SearchOptions();
  const filter = new NameFilter();
  const patterns: string[] = [];
  let namesFlag = "";
  while (commandLine.nextFlag()) {
    const flag = commandLine.flag;
    if (flag === "-e") patterns.push(commandLine.value());
    else if (flag === "-F") matching.isPlainText = true;
    else if (flag === "-i") matching.ignoresCase = true;
    else if (flag === "-w") matching.wholeWords = true;
    else if (flag === "-v") options.isInverted = true;
    else if (flag === "-m") options.selectedMax = commandLine.count();
    else if (flag === "-c") options.listing = max(options.listing, Listing.Counts);
    else if (flag === "-l") options.listing = Listing.Names;
    else if (flag === "-n") options.printsNumbers = true;
    else if (flag === "-H" || flag === "-h") namesFlag = flag;
    else if (flag === "--include") filter.include(commandLine.value());
    else if (flag !== "-r" && flag !== "-E") commandLine.refuseFlag();
  }
  const paths = commandLine.operands;
  if (patterns.length === 0) {
    if (paths.length === 0) commandLine.refuse("no pattern was given");
    patterns.push(paths.shift());
  }
  if (paths.length === 0) paths.push(defaultInput(true));
  options.printsNames = namesFlag === "" ? mayBeSeveralFiles(paths) : namesFlag === "-H";

  const matcher = matcherFor(patterns.join("\n").split("\n"), matching);
  if (options.selectedMax === 0) return;
  for (let index = 0; index < paths.length; index++) {
    const walk = walkOrStdin(paths[index], filter);
    for (let file = walk.next(); file; file = walk.next()) {
      new FileSearch(file, matcher, options).run();
      file.close();
    }
  }
}

reportAs("grep");
main();
exit();
