// Holds the given number of megabytes, and prints how many processors it sees.
using System;
using System.Collections.Generic;

static class Sizing
{
    static void Main(string[] args)
    {
        var pages = new List<byte[]>();
        while (pages.Count < int.Parse(args[0]) * 4)
        {
            pages.Add(new byte[256 * 1024]);
        }
        Console.WriteLine("held {0}M on {1}", pages.Count / 4, Environment.ProcessorCount);
    }
}
