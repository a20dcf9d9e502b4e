// The file commands of shell.ts, as a script. It prints WASI's number for each error.
import fs from "node:fs";

const ERRNO = { EACCES: 2, EBUSY: 10, ELOOP: 32, ENOENT: 44, EPERM: 63, EROFS: 69, EXDEV: 75 };

const COMMANDS = {
  env: (name) => console.log(process.env[name] ?? "(unset)"),
  ls: (path) =>
    console.log(
      fs
        .readdirSync(path)

        .join(" "),
    ),
  cat: (path) => process.stdout.write(fs.readFileSync(path)),
  write: (path, text) => fs.writeFileSync(path, `${text}\n`),
  append: (path, text) => fs.appendFileSync(path, `${text}\n`),
  resize: (path, size) => fs.truncateSync(path, Number(size)),
  touch: (path) => fs.utimesSync(path, new Date(), new Date()),
  mkdir: (path) => fs.mkdirSync(path),
  rmdir: (path) => fs.rmdirSync(path),
  rm: (path) => fs.unlinkSync(path),
  mv: (from, to) => fs.renameSync(from, to),
  ln(from, to) {
    // Node's link does not follow a link, and shell.ts does.
    fs.statSync(from);
    fs.linkSync(from, to);
  },
  symlink: (target, path) => fs.symlinkSync(target, path),
  async await(path) {
    while (!fs.existsSync(path)) await new Promise((resolve) => setTimeout(resolve, 5));
  },
  async repeat(count, line) {
    for (let number = 0; number < Number(count); number++) await run(line.replace("#", number));
  },
};

function run(line) {
  const [command, first, ...rest] = line.split(" ");
  return COMMANDS[command](first, rest.join(" "));
}

for (const line of process.argv.slice(2)) {
  try {
    await run(line);
  } catch (error) {
    console.log("errno", ERRNO[error.code] ?? String(error));
  }
}
