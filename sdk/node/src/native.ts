import { spawn } from "node:child_process";

/** Taken at load, since a program may then put this package's `spawn` in its place. */
export const spawnInNode = spawn;
