// node-names.mjs LIB: prints each name that a compiled copy of the Node package exports, and what its types lead to.

import { createRequire } from "node:module";
import { join } from "node:path";

const require = createRequire(new URL("../../sdk/node/", import.meta.url));
const ts = require("typescript");

const lib = process.argv[2];
const index = join(lib, "index.d.ts");
const typeRoots = [join(require.resolve("@types/node/package.json"), "../..")];
const program = ts.createProgram([index], { strict: true, target: ts.ScriptTarget.ESNext, types: ["node"], typeRoots });
const checker = program.getTypeChecker();

const isOurs = (declaration) => declaration?.getSourceFile().fileName.startsWith(lib);
const isHidden = (declaration) => ts.getCombinedModifierFlags(declaration) & ts.ModifierFlags.NonPublicAccessibilityModifier;

/** `around` has the types on the way here, which ends the cycles. */
function describe(path, type, around = []) {
  console.log(path);
  if (around.includes(type) || around.length > 6) return;
  const inner = (step, next) => describe(path + step, next, [...around, type]);

  if (type.isUnion()) return type.types.forEach((choice) => describe(path, choice, around));
  if (type.isStringLiteral()) return console.log(`${path} = ${type.value}`);
  if (type.flags & ts.TypeFlags.Object && type.objectFlags & ts.ObjectFlags.Reference) {
    for (const argument of checker.getTypeArguments(type)) inner("<>", argument);
  }
  for (const property of type.getProperties()) {
    const declaration = property.declarations?.[0];
    if (!isOurs(declaration) || isHidden(declaration)) continue;
    // The name of a symbol, such as `Symbol.asyncDispose`, ends in a serial number.
    inner(`.${property.name.replace(/@\d+$/, "")}`, checker.getTypeOfSymbol(property));
  }
  for (const signature of [...type.getCallSignatures(), ...type.getConstructSignatures()]) {
    if (!isOurs(signature.declaration) || isHidden(signature.declaration)) continue;
    signature.parameters.forEach((parameter, place) => inner(`(${place})`, checker.getTypeOfSymbol(parameter)));
    inner("()", signature.getReturnType());
  }
}

for (const exported of checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(index)))) {
  const symbol = exported.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(exported) : exported;
  if (symbol.flags & ts.SymbolFlags.Type) describe(exported.name, checker.getDeclaredTypeOfSymbol(symbol));
  if (symbol.flags & ts.SymbolFlags.Value) describe(exported.name, checker.getTypeOfSymbol(symbol));
}
for (const name of Object.keys(require(join(lib, "index.js")))) console.log(`${name} at run time`);
