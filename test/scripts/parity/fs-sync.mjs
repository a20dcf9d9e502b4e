import fs, { constants } from "node:fs";
import path from "node:path";
import { showAll } from "./lib/show.mjs";

const text = (file) => fs.readFileSync(file, "utf8");
fs.writeFileSync("work/a.txt", "héllo\n");
fs.appendFileSync("work/a.txt", Buffer.from("wörld\n"), { flush: true });
fs.writeFileSync("work/hex", "00ff10", "hex");
fs.writeFileSync("work/latin", "é", { encoding: "latin1", mode: 0o644 });
fs.writeFileSync("work/lone", "a\ud800b");
fs.writeFileSync("work/words", new Uint16Array([1, 2, 3]).subarray(1));
fs.mkdirSync("work/x/y/z", { recursive: true });
fs.writeFileSync("work/x/y/deep", "");
fs.symlinkSync("x/y", "work/link");
fs.symlinkSync("loop", "work/loop");
fs.linkSync("work/a.txt", "work/hard");
fs.utimesSync("work/a.txt", new Date(1e12), 1_500_000_000.25);

await showAll(
  () => [text("work/a.txt"), fs.readFileSync("work/hex"), fs.readFileSync("work/a.txt", "base64")],
  () => fs.readFileSync(Buffer.from("work/latin"), { encoding: "latin1" }),
  () => fs.readFileSync("work/x/y/deep"),
  () => fs.readdirSync("work").sort(),
  () => fs.readdirSync("work/x", { recursive: true }).sort(),
  () =>
    fs
      .readdirSync("work", { withFileTypes: true, recursive: true })
      .map((each) => `${each.parentPath} ${each.name} ${each.isFile()} ${each.isSymbolicLink()}`)
      .sort(),
  () => {
    const { size, mode, nlink, mtime, mtimeMs, blksize } = fs.statSync("work/a.txt");
    return { size, mode: mode.toString(8), nlink, mtime, mtimeMs, blksize };
  },
  () => [fs.statSync("work/link").isDirectory(), fs.lstatSync("work/link").isSymbolicLink()],
  () => [fs.statSync("work").isFIFO(), fs.statSync("work").mode & constants.S_IFMT],
  () => fs.statSync("work/none", { throwIfNoEntry: false }),
  () => [fs.existsSync("work/link"), fs.existsSync("work/none"), fs.existsSync("")],
  () => path.relative(process.cwd(), fs.realpathSync("work/link/z/../deep")),
  () => fs.readlinkSync("work/link"),
  () => {
    const { type, bsize, blocks, bavail, bfree } = fs.statfsSync("work");
    return [type, bsize, blocks, bavail <= bfree];
  },
  () => fs.mkdirSync("work/x/y", { recursive: true }),
  () => path.basename(fs.mkdirSync("work/x/new/er/", { recursive: true })),
  () => {
    const made = fs.mkdtempSync("work/tmp-");
    fs.rmdirSync(made);
    return made.length;
  },
  () => {
    const fd = fs.openSync("work/fd", constants.O_RDWR | constants.O_CREAT | constants.O_EXCL);
    const counts = [fs.writeSync(fd, "0123456789"), fs.writeSync(fd, "é", 2)];
    counts.push(fs.writeSync(fd, Buffer.from("abcdef"), 1, 2, 8), fs.writeSync(fd, "!"));
    const buffer = Buffer.alloc(6);
    counts.push(fs.readSync(fd, buffer, 1, 4, 0), fs.readSync(fd, buffer, { position: 10 }));
    fs.ftruncateSync(fd, 13);
    fs.fsyncSync(fd);
    counts.push(fs.fstatSync(fd).size);
    fs.closeSync(fd);
    return [counts, buffer];
  },
  () => ["r+", "a+", "w+", "as"].map((flag) => fs.writeFileSync("work/flags", flag, { flag })),
  () => fs.copyFileSync("work/a.txt", "work/copy"),
  () => fs.copyFileSync("work/copy", "work/copy"),
  () => [fs.truncateSync("work/copy", 3), fs.renameSync("work/copy", "work/x/moved")],
  () => fs.rmSync("work/x/y", { recursive: true }),
  () => fs.rmSync("work/none", { force: true }),
  () => fs.accessSync("work/a.txt", constants.R_OK | constants.W_OK),
  () => fs.accessSync("work/a.txt", constants.X_OK),
  () => fs.accessSync("work/none"),
  () => text("work/none"),
  () => text(""),
  () => text("work/x"),
  () => text("work/a.txt/b"),
  () => text("work/loop"),
  () => text(`work/${"n".repeat(300)}`),
  () => text("work/a\0"),
  () => text(undefined),
  () => fs.writeFileSync("work/none/a", ""),
  () => fs.writeFileSync("work/x", ""),
  () => fs.writeFileSync("work/a.txt", "", { flag: "wx" }),
  // @ts-expect-error
  () => fs.writeFileSync("work/number", 5),
  () => fs.openSync("work/a.txt", "q"),
  () => fs.mkdirSync("work/x"),
  () => fs.mkdirSync("work/none/a"),
  () => fs.mkdirSync("work/a.txt", { recursive: true }),
  () => fs.mkdirSync("work/a.txt/b", { recursive: true }),
  () => fs.readdirSync("work/none"),
  () => fs.readdirSync("work/a.txt"),
  () => fs.statSync("work/none"),
  () => fs.statfsSync("work/none"),
  () => fs.rmdirSync("work/x"),
  () => fs.unlinkSync("work/x"),
  () => fs.unlinkSync("work/none"),
  () => fs.renameSync("work/none", "work/b"),
  () => fs.copyFileSync("work/none", "work/b"),
  () => fs.copyFileSync("work/a.txt", "work/hex", constants.COPYFILE_EXCL),
  () => fs.symlinkSync("a", "work/hex"),
  () => fs.readlinkSync("work/hex"),
  () => fs.closeSync(400),
  () => fs.writeSync(fs.openSync("work/hex"), "a"),
  () => fs.readSync(fs.openSync("work/hex"), Buffer.alloc(2), 1, 5),
);
for (const remove of [() => fs.rmSync("work/x"), () => fs.realpathSync("work/none")])
  try {
    remove();
  } catch (error) {
    console.log(error.code);
  }
