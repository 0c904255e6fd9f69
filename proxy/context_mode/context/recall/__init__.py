"""Brings folded text back for one question. It quotes, and says nothing about what the quotations mean.

index      files the folded messages once for each compaction, and reads what the newest message asks
selection  ranks the chunks, and writes the block
packing    fills a budget with excerpts, for memory too
"""
