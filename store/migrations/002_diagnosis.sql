-- Counts over time read only this. A run enters it with the write that lets it go.
CREATE INDEX runs_by_end ON tarry.runs (ended_at) INCLUDE (state) WHERE ended_at IS NOT NULL;
