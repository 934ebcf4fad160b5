-- Counts over time read only this. A run enters it with the write that lets it go.
CREATE INDEX runs_by_end ON tarry.runs (ended_at) INCLUDE (state) WHERE ended_at IS NOT NULL;

-- Spares a filter by age the walk through all runs, at almost no cost to a write.
CREATE INDEX runs_by_age ON tarry.runs USING brin (created_at) WITH (autosummarize = on);
