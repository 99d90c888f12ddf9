"""How often each claim of a study is made where it is false, and missed where it is true."""
