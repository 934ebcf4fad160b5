package store

// settled is told of every run that this transaction ends or blocks, once its row says so.
func (b *batch) settled(ids []int64) {
	if len(ids) == 0 {
		return
	}
}
