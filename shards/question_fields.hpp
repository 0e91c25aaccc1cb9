#pragma once

#include "serialization/problem_fields.hpp"
#include "shards/questions.hpp"

// The form of questions and their answers on the wire. The cache keeps surveys in it too.

namespace wolfepack {

template <class Archive>
void fields(Archive& archive, ShardReading& reading) {
  archive(reading.rules, reading.format, reading.schema, reading.hashes, reading.class_totals,
          reading.architecture, reading.numbers);
}

template <class Archive>
void fields(Archive& archive, Field& field) {
  archive(field.name, field.kind, field.is_label, field.part, field.is_string);
}

template <class Archive>
void fields(Archive& archive, CellStyle& style) {
  archive(style.numbers.decimal, style.numbers.certain, style.numbers.is_ambiguous,
          style.numbers.groups_are_ambiguous, style.date_order, style.separator, style.row_names,
          style.short_rows);
}

template <class Archive>
void fields(Archive& archive, TableHead& head) {
  archive(head.name, head.format, head.style, head.column_names, head.fields);
}

template <class Archive>
void fields(Archive& archive, TableSurvey& survey) {
  archive(survey.rows, survey.columns);
}

template <class Archive>
void fields(Archive& archive, SvmSurvey& survey) {
  archive(survey.rows, survey.entries, survey.least_index, survey.most_index, survey.labels,
          survey.has_long_values, survey.overflows_float);
}

template <class Archive>
void fields(Archive& archive, Tally& tally) {
  archive(tally.kind, tally.architecture, tally.given, tally.weighted);
}

template <class Archive>
void fields(Archive& archive, RowForm& form) {
  archive(form.dense_width, form.stored_bytes, form.target_width, form.input_type, form.target_type,
          form.input_scale, form.has_offsets, form.all_ones);
}

template <class Archive>
void fields(Archive& archive, Outliers& outliers) {
  archive(outliers.count, outliers.value, outliers.column, outliers.is_label);
}

template <class Archive>
void fields(Archive& archive, RowFacts& facts) {
  archive(facts.train_starts, facts.validation_starts, facts.form, facts.weight, facts.entries,
          facts.pairs, facts.typical_value, facts.outliers, facts.first_row,
          facts.first_typical_row);
}

template <class Archive>
void fields(Archive& archive, ScoreBasis& basis) {
  archive(basis.weighted, basis.weight, basis.label_averages, basis.constant_outputs);
}

template <class Archive>
void fields(Archive& archive, RankedRow& row) {
  archive(row.logit, row.signed_weight);
}

template <class Archive>
void fields(Archive& archive, TargetTotals& totals) {
  archive(totals.square, totals.absolute, totals.spread, totals.deviance, totals.correct,
          totals.ranked);
}

template <class Archive>
void fields(Archive& archive, ScoreTotals& totals) {
  archive(totals.loss, totals.loss_weight, totals.targets);
}

template <class Archive>
void fields(Archive& archive, SampledOutputs& sample) {
  archive(sample.outputs, sample.targets, sample.weights, sample.offsets);
}

template <class Archive>
void fields(Archive& /*archive*/, AskHead& /*ask*/) {}

template <class Archive>
void fields(Archive& archive, AskHead::Head& head) {
  archive(head.format, head.table);
}

template <class Archive>
void fields(Archive& archive, AskTableSurvey& ask) {
  archive(ask.head);
}

template <class Archive>
void fields(Archive& /*archive*/, AskSvmSurvey& /*ask*/) {}

template <class Archive>
void fields(Archive& /*archive*/, AskContents& /*ask*/) {}

template <class Archive>
void fields(Archive& archive, AskContents::Part& part) {
  archive(part.rows, part.hash, part.has_weights);
}

template <class Archive>
void fields(Archive& archive, AskContents::Answer& answer) {
  archive(answer.train, answer.validation);
}

template <class Archive>
void fields(Archive& archive, AskTally& ask) {
  archive(ask.split, ask.tally);
}

template <class Archive>
void fields(Archive& /*archive*/, AskFacts& /*ask*/) {}

template <class Archive>
void fields(Archive& archive, AskScores& ask) {
  archive(ask.model, ask.bases);
}

template <class Archive>
void fields(Archive& archive, AskOutputs& ask) {
  archive(ask.model, ask.split, ask.share);
}

template <class Archive>
void fields(Archive& archive, Question& question) {
  archive(question.shards, question.reading, question.ask);
}

template <class Archive>
void fields(Archive& archive, Reply& reply) {
  archive(reply.answer, reply.notes);
}

}  // namespace wolfepack
