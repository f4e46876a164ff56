// A trace as the steps of a walk, with the arithmetic that lies between its lines.

// Each step has its `windows`: one line of the trace, or two where local regressors overlap. `value`
// is their mean, and `landing` its rank. The last step of a stage that went round has a `circle`.
export function stepsOf({ scale, info }, row) {
  const steps = [];
  for (const line of row.trace) {
    const local = line.regressor !== "global";
    const last = steps.at(-1);
    if (last?.local === local && last.windows[0].step === line.step) last.windows.push(line);
    else steps.push({ number: steps.length + 1, local, start: line.start, windows: [line] });
  }
  steps.forEach((step, at) => {
    step.value = scale.mean(step.windows.map((line) => line.estimate));
    step.landing = scale.round(step.value);
    step.isLast = steps[at + 1]?.local !== step.local;
    const back = steps.findIndex((other) => other.local === step.local && other.start === step.landing);
    if (info.average_circles && step.isLast && 0 <= back && back < at) {
      const round = steps.slice(back, at + 1);
      step.circle = { steps: round, value: scale.mean(round.map((each) => each.value)), rank: step.windows[0].rank };
    }
  });
  return steps;
}
