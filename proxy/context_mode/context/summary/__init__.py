"""The memory of folded messages: what a model is asked, how its reply is read, and the text that is finally sent."""
