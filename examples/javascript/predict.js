// Predicts the rows of a JSON file with an exported model, and no Python:
//
//     npm install
//     node predict.js model.onnx rows.json
//
// The rows are a list of objects. A cell that is null or absent is missing.

import { readFile } from "node:fs/promises";
import { InferenceSession, Tensor } from "onnxruntime-web";

const [modelFile, rowsFile] = process.argv.slice(2);
const session = await InferenceSession.create(await readFile(modelFile));
const rows = JSON.parse(await readFile(rowsFile, "utf8"));

const inputs = session.inputMetadata.map(({ name, type }) => {
  const cells = rows.map((row) => (type === "string" ? String(row[name] ?? "") : (row[name] ?? NaN)));
  return [name, new Tensor(type, cells)];
});
const { prediction, probabilities } = await session.run(Object.fromEntries(inputs));

rows.forEach((_, row) => {
  // Whole numbers come as BigInt, which JSON lacks.
  const found = prediction.data[row];
  const result = { prediction: prediction.type === "int64" ? Number(found) : found };
  if (probabilities) {
    const width = probabilities.dims[1];
    result.probabilities = [...probabilities.data.subarray(row * width, (row + 1) * width)];
  }
  console.log(JSON.stringify(result));
});
